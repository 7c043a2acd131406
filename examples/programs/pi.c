// A PI controller with probing, for systems with as many inputs as states. It speaks docs/reference/protocol.md.
// Build it with: cc -O2 -ffp-contract=off -o pi pi.c
// The second flag keeps a * b + c as two operations, so that it computes the same bits as pi.py.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef const uint8_t *Value;  // the first byte of a value in msgpack

static uint64_t big_endian(Value *at, int bytes) {
    uint64_t number = 0;
    while (bytes--) number = number << 8 | *(*at)++;
    return number;
}

// Steps over the head of a value. Returns a natural number, or how many bytes, items or pairs follow.
static uint64_t head(Value *at) {
    uint8_t tag = *(*at)++;
    if (tag < 0x80) return tag;
    if (tag < 0xc0) return tag & (tag < 0xa0 ? 0x0f : 0x1f);
    if (tag >= 0xd4 && tag <= 0xd8) return 1u << (tag - 0xd4);
    return tag < 0xe0 ? big_endian(at, "00001241244812481248000001242424"[tag - 0xc0] - '0') : 0;
}

static Value skip(Value at) {
    uint8_t tag = *at;
    uint64_t count = head(&at);
    if ((tag >= 0xc7 && tag <= 0xc9) || (tag >= 0xd4 && tag <= 0xd8)) return at + 1 + count;  // an extension
    if ((tag >= 0xa0 && tag < 0xc0) || (tag >= 0xc4 && tag <= 0xc6) || (tag >= 0xd9 && tag <= 0xdb)) return at + count;
    int is_map = (tag >= 0x80 && tag < 0x90) || tag == 0xde || tag == 0xdf;
    if (is_map || (tag >= 0x90 && tag < 0xa0) || tag == 0xdc || tag == 0xdd)
        for (count <<= is_map; count--;) at = skip(at);
    return at;
}

static int is(Value at, const char *text) { return head(&at) == strlen(text) && !memcmp(at, text, strlen(text)); }
static size_t natural(Value at) { return head(&at); }

static Value get(Value map, const char *key) {
    for (uint64_t pairs = head(&map); pairs--; map = skip(skip(map)))
        if (is(map, key)) return skip(map);
    fprintf(stderr, "the request has no key %s\n", key);
    exit(1);
}

// An entry of an array, counted in row order. Like the rest of this file, it needs a little-endian machine.
static double entry(Value array, size_t index) {
    double number;
    head(&array);
    memcpy(&number, array + 1 + array[1] + 8 * index, 8);
    return number;
}

static uint8_t *answer, *end;
static void put(const void *bytes, size_t count) { end = (uint8_t *)memcpy(end, bytes, count) + count; }
static void put_byte(uint8_t byte) { *end++ = byte; }
static void put_text(const char *text) { put_byte(0xa0 | strlen(text)), put(text, strlen(text)); }

static void put_head(uint8_t tag, uint32_t number) {
    put_byte(tag);
    for (int shift = 24; shift >= 0; shift -= 8) put_byte(number >> shift);
}

static void put_array(const double *numbers, uint64_t rows, uint64_t columns) {
    put_head(0xc9, 24 + 8 * rows * columns), put("\x01\x18<f8\0\0\0\0", 9);
    put(&rows, 8), put(&columns, 8), put(numbers, 8 * rows * columns);
}

int main(int argc, char **argv) {
    double gain = argc == 3 && !strcmp(argv[1], "--gain") ? atof(argv[2]) : 0.5, *total = NULL, *u = NULL;
    size_t rows = 0, n = 0;
    uint8_t *request = NULL;
    for (uint32_t size; fread(&size, 4, 1, stdin);) {
        if (!fread(request = realloc(request, size), size, 1, stdin)) return 1;
        Value type = get(request, "type");
        end = answer = realloc(answer, 256 + 8 * rows * n);
        if (is(type, "start")) {
            rows = natural(get(request, "replicas")), n = natural(get(get(request, "own"), "states"));
            total = calloc(rows * n, 8), u = calloc(rows * n, 8);
            put_byte(0x82), put_text("version"), put_byte(1), put_text("normals"), put_head(0xce, n);
        } else if (is(type, "step")) {
            Value x = get(request, "x"), setpoint = get(request, "setpoint"), normals = get(request, "normals");
            for (size_t i = 0; i < rows * n; i++) {
                double error = entry(x, i) - entry(setpoint, i);
                total[i] += error;
                u[i] = -gain * error - 0.05 * total[i] + 0.1 * entry(normals, i);
            }
            put_byte(0x82), put_text("step"), put_head(0xce, natural(get(request, "step")));
            put_text("u"), put_array(u, rows, n);
        } else if (is(type, "restart")) {
            Value row = get(request, "rows");
            for (uint64_t count = head(&row); count--;) memset(total + n * head(&row), 0, 8 * n);
            put_byte(0x80);
        } else if (is(type, "save")) {
            put_byte(0x81), put_text("state"), put_array(total, rows, n);
        } else if (is(type, "restore")) {
            Value state = get(request, "state");
            for (size_t i = 0; i < rows * n; i++) total[i] = entry(state, i);
            put_byte(0x80);
        } else {
            put_byte(0xc0);
        }
        size = end - answer;
        fwrite(&size, 4, 1, stdout), fwrite(answer, size, 1, stdout), fflush(stdout);
    }
    return 0;
}
