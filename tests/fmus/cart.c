/* A co-simulation FMU of FMI 3: a damped cart with seeded noise, one Euler step a call.
   With -DGLOBAL all instances share one state, as in much generated code. */
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { X = 1, FORCE, DAMPING, SEED, BREAKS_AT, ENDS_AT, SPEED };
typedef void (*Logger)(void *, int, const char *, const char *);
typedef struct { double x[2], force, damping, breaks_at, ends_at; uint32_t seed; } State;
typedef struct { State *state, own; Logger log; } Cart;
static State shared;

void *fmi3InstantiateCoSimulation(const char *name, const char *token, const char *resources, bool visible, bool logs,
                                  bool events, bool early, const void *required, size_t count, void *host, Logger log) {
    Cart *cart = calloc(1, sizeof(Cart));
#ifdef GLOBAL
    cart->state = &shared;
#else
    cart->state = &cart->own;
#endif
    *cart->state = (State){{1, 0}, 0, 0.5, 1e9, 1e9, 0};
    cart->log = log;
    return cart;
}

void fmi3FreeInstance(Cart *cart) { free(cart); }
int fmi3EnterInitializationMode(Cart *cart) { return 0; }
int fmi3ExitInitializationMode(Cart *cart) { return 0; }
int fmi3SetInt32(Cart *cart, const uint32_t *names, size_t count, const int32_t *values) {
    cart->state->seed = values[0];
    return 0;
}

int fmi3SetFloat64(Cart *cart, const uint32_t *names, size_t count, const double *values) {
    State *s = cart->state;
    for (size_t i = 0; i < count; i++) {
        if (names[i] == X) { s->x[0] = *values++; s->x[1] = *values++; }
        else *(names[i] == FORCE ? &s->force : names[i] == DAMPING ? &s->damping :
               names[i] == BREAKS_AT ? &s->breaks_at : &s->ends_at) = *values++;
    }
    return 0;
}

int fmi3GetFloat64(Cart *cart, const uint32_t *names, size_t count, double *values, size_t size) {
    if (count != 1 || names[0] != X || size != 2) return 3;
    memcpy(values, cart->state->x, sizeof cart->state->x);
    return 0;
}

int fmi3GetFloat32(Cart *cart, const uint32_t *names, size_t count, float *values) {
    values[0] = cart->state->x[1];
    return 0;
}

int fmi3DoStep(Cart *cart, double time, double step, bool forgets, bool *event, bool *ends) {
    State *s = cart->state;
    if (time >= s->breaks_at) {
        cart->log(NULL, 3, "error", "The axle broke.");
        return 3;
    }
    double noise = s->seed ? (s->seed = s->seed * 1664525u + 1013904223u) / 4294967296.0 - 0.5 : 0;
    double push = s->force - s->x[0] - s->damping * s->x[1] + noise;
    s->x[0] += step * s->x[1];
    s->x[1] += step * push;
    *ends = time >= s->ends_at;
    return 0;
}

int fmi3GetFMUState(Cart *cart, void **held) {
    *held = memcpy(malloc(sizeof(State)), cart->state, sizeof(State));
    return 0;
}
int fmi3SetFMUState(Cart *cart, State *held) { *cart->state = *held; return 0; }
int fmi3FreeFMUState(Cart *cart, void **held) { free(*held); return 0; }
int fmi3SerializedFMUStateSize(Cart *cart, State *held, size_t *size) { *size = sizeof(State); return 0; }
int fmi3SerializeFMUState(Cart *cart, State *held, void *bytes, size_t size) { memcpy(bytes, held, size); return 0; }
int fmi3DeserializeFMUState(Cart *cart, const void *bytes, size_t size, void **held) {
    *held = memcpy(malloc(size), bytes, size);
    return 0;
}
