/* A command backend: a .tflite interpreter for a few float32 operators, in plain C.
 *
 *   cc -O2 -o tiny_runtime tiny_runtime.c -lm
 *   circlecheck fuzz --backend 'cmd:./tiny_runtime {model} {inputs} {outputs}'
 *
 * It reads INPUTS/input_N.bin and writes OUTPUTS/output_N.bin. Exit status 77 means "not supported".
 * It assumes a little-endian machine, and trusts the model to be valid. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { UNSUPPORTED = 77, MAX_RANK = 8, FLOAT32 = 0 };
enum { ADD = 0, FULLY_CONNECTED = 9, LOGISTIC = 14, MUL = 18, RELU = 19, RESHAPE = 22, SOFTMAX = 25,
       TANH = 28, SUB = 41 };

static void stop(int status, const char *reason, const char *detail) {
    fprintf(stderr, "%s%s\n", reason, detail);
    exit(status);
}

static void *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    if (!file) stop(1, "cannot read ", path);
    fseek(file, 0, SEEK_END);
    *size = ftell(file);
    rewind(file);
    void *data = malloc(*size + 1);
    if (fread(data, 1, *size, file) != *size) stop(1, "cannot read ", path);
    fclose(file);
    return data;
}

/* FlatBuffers. A field's number is its position in its table in TF Lite's schema.fbs. */

typedef const uint8_t *Ref;

static int32_t int32_at(Ref at) { int32_t value; memcpy(&value, at, 4); return value; }
static uint16_t uint16_at(Ref at) { uint16_t value; memcpy(&value, at, 2); return value; }
static Ref follow(Ref at) { return at ? at + int32_at(at) : NULL; }

static Ref field(Ref table, int number) {
    if (!table) return NULL;
    Ref vtable = table - int32_at(table);
    int slot = 4 + 2 * number, offset = slot < uint16_at(vtable) ? uint16_at(vtable + slot) : 0;
    return offset ? table + offset : NULL;
}

static int byte_field(Ref table, int number) { Ref at = field(table, number); return at ? *at : 0; }
static int int_field(Ref table, int number) { Ref at = field(table, number); return at ? int32_at(at) : 0; }
static Ref child(Ref table, int number) { return follow(field(table, number)); }
static int length(Ref vector) { return vector ? int32_at(vector) : 0; }
static int int_item(Ref vector, int index) { return int32_at(vector + 4 + 4 * index); }
static Ref table_item(Ref vector, int index) { return follow(vector + 4 + 4 * index); }

/* Tensors. */

typedef struct { int type, rank, shape[MAX_RANK]; size_t count; float *data; } Tensor;

static Tensor *load_tensors(Ref model, Ref graph) {
    Ref list = child(graph, 0);
    Tensor *tensors = calloc(length(list) + 1, sizeof(Tensor));
    for (int index = 0; index < length(list); index++) {
        Ref source = table_item(list, index), shape = child(source, 0), signature = child(source, 7);
        Tensor *tensor = &tensors[index];
        *tensor = (Tensor){.type = byte_field(source, 1), .rank = length(shape), .count = 1};
        if (tensor->rank > MAX_RANK || field(source, 6)) stop(UNSUPPORTED, "high rank or sparsity", "");
        for (int axis = 0; axis < length(signature); axis++)
            if (int_item(signature, axis) < 0 && (axis > 0 || int_item(shape, 0) != 1))
                stop(UNSUPPORTED, "a dynamic size other than a batch of 1", "");
        for (int axis = 0; axis < tensor->rank; axis++)
            tensor->count *= tensor->shape[axis] = int_item(shape, axis);
        tensor->data = calloc(tensor->count + 1, sizeof(float));
        Ref constant = child(table_item(child(model, 4), int_field(source, 2)), 0);
        if (tensor->type == FLOAT32 && length(constant))
            memcpy(tensor->data, constant + 4, tensor->count * sizeof(float));
    }
    return tensors;
}

static Tensor *operand(Tensor *tensors, Ref indices, int position) {
    if (position >= length(indices) || int_item(indices, position) < 0) return NULL;
    Tensor *tensor = &tensors[int_item(indices, position)];
    if (tensor->type != FLOAT32) stop(UNSUPPORTED, "a tensor that is not float32", "");
    return tensor;
}

/* Operators. */

static float activate(float x, int activation) {
    switch (activation) {
    case 0: return x;
    case 1: return x < 0 ? 0 : x;
    case 2: return x < -1 ? -1 : x > 1 ? 1 : x;
    case 3: return x < 0 ? 0 : x > 6 ? 6 : x;
    }
    stop(UNSUPPORTED, "this fused activation", "");
    return 0;
}

/* The element of x that broadcasts to element `index` of y. */
static float broadcast(const Tensor *x, const Tensor *y, size_t index) {
    size_t offset = 0, stride = 1;
    for (int back = 1; back <= x->rank; back++) {
        size_t size = x->shape[x->rank - back], full = y->shape[y->rank - back];
        offset += index % full % size * stride;
        stride *= size;
        index /= full;
    }
    return x->data[offset];
}

static void fully_connected(const Tensor *x, const Tensor *weights, const Tensor *bias, Tensor *y, Ref options) {
    size_t units = weights->shape[0], depth = weights->shape[1];
    for (size_t i = 0; i < y->count; i++) {
        float sum = bias ? bias->data[i % units] : 0;
        for (size_t k = 0; k < depth; k++)
            sum += x->data[i / units * depth + k] * weights->data[i % units * depth + k];
        y->data[i] = activate(sum, byte_field(options, 0));
    }
}

static void softmax(const Tensor *x, Tensor *y, Ref options) {
    float beta = 0;
    if (field(options, 0)) memcpy(&beta, field(options, 0), sizeof beta);
    size_t width = x->rank ? x->shape[x->rank - 1] : 1;
    for (size_t row = 0; row < x->count; row += width) {
        float top = -INFINITY, sum = 0;
        for (size_t i = row; i < row + width; i++) top = fmaxf(top, x->data[i]);
        for (size_t i = row; i < row + width; i++) sum += y->data[i] = expf((x->data[i] - top) * beta);
        for (size_t i = row; i < row + width; i++) y->data[i] /= sum;
    }
}

static void run_operator(int code, Ref node, Tensor *tensors) {
    Ref inputs = child(node, 1), options = child(node, 4);
    Tensor *x = operand(tensors, inputs, 0), *y = operand(tensors, child(node, 2), 0);
    switch (code) {
    case ADD: case SUB: case MUL:
        for (size_t i = 0; i < y->count; i++) {
            float a = broadcast(x, y, i), b = broadcast(operand(tensors, inputs, 1), y, i);
            y->data[i] = activate(code == ADD ? a + b : code == SUB ? a - b : a * b, byte_field(options, 0));
        }
        break;
    case RELU: case TANH: case LOGISTIC:
        for (size_t i = 0; i < y->count; i++) {
            float a = x->data[i];
            y->data[i] = code == RELU ? activate(a, 1) : code == TANH ? tanhf(a) : 1 / (1 + expf(-a));
        }
        break;
    case RESHAPE: memcpy(y->data, x->data, y->count * sizeof(float)); break;
    case SOFTMAX: softmax(x, y, options); break;
    case FULLY_CONNECTED:
        fully_connected(x, operand(tensors, inputs, 1), operand(tensors, inputs, 2), y, options);
        break;
    default: stop(UNSUPPORTED, "an operator without a kernel", "");
    }
}

int main(int argc, char **argv) {
    if (argc != 4) stop(2, "usage: tiny_runtime MODEL INPUTS OUTPUTS", "");
    char path[4096];
    size_t size;
    Ref model = follow(read_file(argv[1], &size)), graph = table_item(child(model, 2), 0);
    Ref inputs = child(graph, 1), outputs = child(graph, 2), nodes = child(graph, 3);
    Tensor *tensors = load_tensors(model, graph);
    for (int index = 0; index < length(inputs); index++) {
        Tensor *tensor = operand(tensors, inputs, index);
        snprintf(path, sizeof path, "%s/input_%d.bin", argv[2], index);
        tensor->data = read_file(path, &size);
        if (size != tensor->count * sizeof(float)) stop(UNSUPPORTED, "another size than the model's: ", path);
    }
    for (int index = 0; index < length(nodes); index++) {
        Ref node = table_item(nodes, index), code = table_item(child(model, 1), int_field(node, 0));
        int old_code = byte_field(code, 0), new_code = int_field(code, 3);
        run_operator(old_code > new_code ? old_code : new_code, node, tensors);
    }
    for (int index = 0; index < length(outputs); index++) {
        Tensor *tensor = operand(tensors, outputs, index);
        snprintf(path, sizeof path, "%s/output_%d.bin", argv[3], index);
        FILE *file = fopen(path, "wb");
        if (!file || fwrite(tensor->data, sizeof(float), tensor->count, file) != tensor->count || fclose(file))
            stop(1, "cannot write ", path);
    }
    return 0;
}
