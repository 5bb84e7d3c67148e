/* A LiteRT external delegate for float32 NEG and ABS. With the option fault=abs, its ABS keeps the sign.
 * LiteRT's wheel has no headers, so the few structures of its C interface are laid out here. */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { OK, FLOAT32 = 1, DELEGATE = 51, NEG = 59, ABS = 101 };

typedef struct { int size, data[]; } Ints;
typedef struct { int type; float *data; Ints *dims; char before[16]; size_t bytes; char after[64]; } Tensor;
typedef struct { Ints *inputs, *outputs, *intermediates, *temporaries; void *user_data; } Node;
typedef struct Context Context;
typedef struct {
    void *(*init)(Context *, const char *, size_t);
    void (*free)(Context *, void *);
    int (*prepare)(Context *, Node *);
    int (*invoke)(Context *, Node *);
    void *profiling_string;
    int32_t builtin_code;
    const char *custom_name;
    int version;
    void *unused[3];
} Registration;
typedef struct Delegate {
    void *data;
    int (*prepare)(Context *, struct Delegate *);
    void *unused[5];
} Delegate;
typedef struct { Delegate *delegate; Ints *nodes, *inputs, *outputs; } Partition;
struct Context {
    size_t tensors_size;
    int (*execution_plan)(Context *, Ints **);
    Tensor *tensors;
    void *unused[4];
    int (*node)(Context *, int, Node **, Registration **);
    int (*replace)(Context *, Registration, const Ints *, Delegate *);
};

typedef struct { int code, input, output; } Step;
typedef struct { int keeps_sign, count; Step steps[]; } Kernel;

static void *init(Context *context, const char *buffer, size_t length) {
    const Partition *partition = (const Partition *)buffer;
    Kernel *kernel = malloc(sizeof(Kernel) + partition->nodes->size * sizeof(Step));
    kernel->keeps_sign = partition->delegate->data != NULL;
    kernel->count = partition->nodes->size;
    for (int i = 0; i < kernel->count; i++) {
        Node *node;
        Registration *registration;
        context->node(context, partition->nodes->data[i], &node, &registration);
        kernel->steps[i] = (Step){registration->builtin_code, node->inputs->data[0], node->outputs->data[0]};
    }
    return kernel;
}

static void release(Context *context, void *kernel) { free(kernel); }

/* Tensors inside a partition have no memory of LiteRT's. */
static int invoke(Context *context, Node *node) {
    const Kernel *kernel = node->user_data;
    float **results = calloc(context->tensors_size, sizeof(float *));
    for (const Step *step = kernel->steps; step < kernel->steps + kernel->count; step++) {
        const Tensor *input = &context->tensors[step->input];
        const float *x = results[step->input] ? results[step->input] : input->data;
        float *y = results[step->output] = malloc(input->bytes);
        for (size_t i = 0; i < input->bytes / sizeof(float); i++)
            y[i] = step->code == NEG ? -x[i] : kernel->keeps_sign ? x[i] : fabsf(x[i]);
    }
    for (int i = 0; i < node->outputs->size; i++) {
        const Tensor *output = &context->tensors[node->outputs->data[i]];
        memcpy(output->data, results[node->outputs->data[i]], output->bytes);
    }
    for (size_t i = 0; i < context->tensors_size; i++) free(results[i]);
    free(results);
    return OK;
}

static int claim(Context *context, Delegate *delegate) {
    Ints *plan;
    context->execution_plan(context, &plan);
    Ints *claimed = calloc(plan->size + 1, sizeof(int));
    for (int i = 0; i < plan->size; i++) {
        Node *node;
        Registration *registration;
        context->node(context, plan->data[i], &node, &registration);
        if (registration->builtin_code != NEG && registration->builtin_code != ABS) continue;
        const Tensor *input = &context->tensors[node->inputs->data[0]];
        if (input->type == FLOAT32 && input->bytes) claimed->data[claimed->size++] = plan->data[i];
    }
    Registration kernel = {init, release, NULL, invoke, NULL, DELEGATE, "small", 1};
    int status = context->replace(context, kernel, claimed, delegate);
    free(claimed);
    return status;
}

Delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count, void (*report)(const char *)) {
    if (count && strcmp(keys[0], "fault")) {
        report("its only option is fault");
        return NULL;
    }
    Delegate *delegate = calloc(1, sizeof(Delegate));
    delegate->prepare = claim;
    delegate->data = count && !strcmp(values[0], "abs") ? delegate : NULL;
    return delegate;
}

void tflite_plugin_destroy_delegate(Delegate *delegate) { free(delegate); }
