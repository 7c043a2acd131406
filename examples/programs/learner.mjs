// Agent 1 of a system with one state and one input: least squares, certainty equivalence and decaying probing.
// It speaks docs/reference/protocol.md. A msgpack library can replace `decode` and `encode`.

function decode(bytes) {
  let at = 0;
  const take = (count) => bytes.subarray(at, (at += count));
  const natural = (width) => take(width).reduce((number, byte) => 256 * number + byte, 0);
  const list = (count, item = value) => Array.from({ length: count }, () => item());
  const map = (count) => Object.fromEntries(list(count, () => list(2)));
  function array(width) {
    take(width); // the extension's size, which its shape repeats
    const axes = take(9)[1] / 8 - 1;
    const shape = list(axes, () => Number(take(8).readBigUInt64LE()));
    const nested = (axis) => (axis < shape.length ? list(shape[axis], () => nested(axis + 1)) : take(8).readDoubleLE());
    return nested(0);
  }
  function value() {
    const tag = natural(1);
    if (tag < 0x80 || tag >= 0xe0) return (tag << 24) >> 24;
    if (tag < 0xa0) return (tag < 0x90 ? map : list)(tag & 0x0f);
    if (tag < 0xc0) return take(tag & 0x1f).toString();
    if (tag < 0xc4) return tag === 0xc0 ? null : tag === 0xc3;
    if (tag < 0xc7) return take(natural(1 << (tag - 0xc4)));
    if (tag < 0xca) return array(1 << (tag - 0xc7));
    if (tag < 0xcc) return tag === 0xca ? take(4).readFloatBE() : take(8).readDoubleBE();
    if (tag < 0xd0) return natural(1 << (tag - 0xcc));
    if (tag < 0xd3) return take(1 << (tag - 0xd0)).readIntBE(0, 1 << (tag - 0xd0));
    if (tag < 0xd4) return Number(take(8).readBigInt64BE());
    if (tag < 0xd9) return array(0);
    if (tag < 0xdc) return take(natural(1 << (tag - 0xd9))).toString();
    return (tag < 0xde ? list : map)(natural(tag & 1 ? 4 : 2));
  }
  return value();
}

function encode(value) {
  const head = (tag, count) => Buffer.from([tag, count >> 24, count >> 16, count >> 8, count]);
  if (value === null) return Buffer.from([0xc0]);
  if (typeof value === "string") return Buffer.concat([head(0xdb, Buffer.byteLength(value)), Buffer.from(value)]);
  if (typeof value === "number") return Buffer.from([0xcb, ...Buffer.from(Float64Array.of(value).buffer).reverse()]);
  if (Array.isArray(value)) return Buffer.concat([head(0xdd, value.length), ...value.map(encode)]);
  return Buffer.concat([head(0xdf, Object.keys(value).length), ...Object.entries(value).flat().map(encode)]);
}

let briefing, replicas;

// The sums of least squares in x' = ax + bu + w, which begin with the prior. Only its diagonal is used.
function prior() {
  const [[a, b]] = briefing.prior_mean;
  const [xx, uu] = [0, 1].map((i) => briefing.own.noise[0][0] / briefing.prior_cov[i][i]);
  return { xx, xu: 0, uu, xy: xx * a, uy: uu * b };
}

function learn(sums, [x], [u], [y]) {
  const terms = { xx: x * x, xu: x * u, uu: u * u, xy: x * y, uy: u * y };
  for (const name in terms) sums[name] += terms[name];
}

function model({ xx, xu, uu, xy, uy }) {
  return [uu * xy - xu * uy, xx * uy - xu * xy].map((entry) => entry / (xx * uu - xu * xu));
}

function gain([a, b]) {
  const [[[q]], [[r]]] = [briefing.own.Q, briefing.own.R];
  let p = q;
  for (let i = 0; i < 50; i++) p = q + (a * a * p * r) / (r + b * b * p);
  return (-a * b * p) / (r + b * b * p);
}

const handlers = {
  start(request) {
    if (request.agent !== 1 || request.d !== 1 || request.m !== 1) return { error: "it runs only a scalar system 1" };
    briefing = request;
    replicas = Array.from({ length: request.replicas }, prior);
    return { version: 1, normals: 1 };
  },
  step({ step, x, normals, moves }) {
    for (const { rows, x1, u1, next_x1 } of moves) for (const r of rows) learn(replicas[r], x1[r], u1[r], next_x1[r]);
    const models = replicas.map(model);
    const gains = models.map(gain);
    const probing = (briefing.options.probing ?? 1) / Math.sqrt(Math.sqrt(step));
    const u = gains.map((k, r) => [k * x[r][0] + probing * normals[r][0]]);
    return { step, u, gain: gains.map((k) => [[k]]), model: models.map((row) => [row]) };
  },
  restart({ rows }) {
    for (const r of rows) replicas[r] = prior();
    return {};
  },
  save: () => ({ state: replicas }),
  restore({ state }) {
    replicas = state;
    return {};
  },
};

let unread = Buffer.alloc(0);
for await (const chunk of process.stdin) {
  unread = Buffer.concat([unread, chunk]);
  if (unread.length < 4 || unread.length < 4 + unread.readUInt32LE()) continue;
  const request = decode(unread.subarray(4));
  const body = encode(handlers[request.type]?.(request) ?? null);
  const length = Buffer.alloc(4);
  length.writeUInt32LE(body.length);
  process.stdout.write(Buffer.concat([length, body]));
  unread = Buffer.alloc(0);
}
