// The C API's answers, and its errors for each kind of mistake.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "keywords.h"
#include "reader.h"
#include "tripler.h"

#define EXPECT(claim) expect(claim, #claim, __LINE__)

static arenite_model model;
static arenite_tensor tensor;
static char message[400];
static _Alignas(ARENITE_ALIGNMENT) uint8_t slot[READER_PROGRAM_BYTES + ARENITE_ALIGNMENT];

static void expect(bool holds, const char *claim, int line) {
    if (!holds) {
        printf("line %d: %s\nthe last message: %s\n", line, claim, message);
        exit(EXIT_FAILURE);
    }
}

static bool last_error_has(const char *part) {
    arenite_error_message(&model, message, sizeof message);
    return strstr(message, part) != NULL;
}

// The tripler multiplies a float32[2, 4] by a second input, which was fixed at 3.
static void write_halves(void) {
    EXPECT(arenite_input(&model, 0, NULL, 0, &tensor) == ARENITE_OK);
    for (size_t at = 0; at < TRIPLER_INPUT_0_ELEMENTS; at++) {
        ((float *)tensor.data)[at] = (float)at / 2;
    }
}

static void expect_tripled(void) {
    EXPECT(arenite_output(&model, 0, &tensor) == ARENITE_OK);
    EXPECT(tensor.dtype == ARENITE_FLOAT32 && tensor.bytes == 32 && tensor.scale == 0);
    EXPECT(tensor.rank == 2 && tensor.shape[0] == 2 && tensor.shape[1] == 4);
    EXPECT(((const float *)tensor.data)[7] == 10.5f);
}

// The reader keeps a number, and appends a digit to it in each call.
static int64_t read_stroke(void) {
    EXPECT(arenite_input(&model, 0, NULL, 0, &tensor) == ARENITE_OK);
    for (size_t at = 0; at < READER_INPUT_0_ELEMENTS; at++) {
        ((float *)tensor.data)[at] = at % 8 == 4;
    }
    EXPECT(arenite_execute(&model) == ARENITE_OK);
    EXPECT(arenite_output(&model, 3, &tensor) == ARENITE_OK && tensor.dtype == ARENITE_INT64);
    return *(const int64_t *)tensor.data;
}

static void nothing_runs_before_a_load(void) {
    EXPECT(arenite_execute(&model) == ARENITE_ERROR_NOT_LOADED);
    EXPECT(last_error_has("arenite_load"));
    EXPECT(arenite_execute(NULL) == ARENITE_ERROR_ARGUMENT);
    EXPECT(arenite_load(NULL, &tripler_config) == ARENITE_ERROR_ARGUMENT);
    EXPECT(arenite_load(&model, NULL) == ARENITE_ERROR_ARGUMENT);
    EXPECT(arenite_reset(&model) == ARENITE_ERROR_NOT_LOADED);
}

static void a_call_goes_from_inputs_to_outputs(void) {
    size_t inputs, outputs;
    EXPECT(arenite_load(&model, &tripler_config) == ARENITE_OK);
    EXPECT(arenite_count(&model, &inputs, &outputs) == ARENITE_OK && inputs == 2 && outputs == 1);
    EXPECT(arenite_output(&model, 0, &tensor) == ARENITE_ERROR_ORDER);
    EXPECT(arenite_execute(&model) == ARENITE_ERROR_ORDER && last_error_has("input 0 was not set"));

    write_halves();
    EXPECT(arenite_execute_at_most(&model, 0) == ARENITE_PAUSED);
    EXPECT(arenite_input(&model, 0, NULL, 0, &tensor) == ARENITE_ERROR_ORDER);
    EXPECT(arenite_execute(&model) == ARENITE_OK);
    expect_tripled();
    EXPECT(arenite_execute(&model) == ARENITE_ERROR_ORDER);
}

static void a_wrong_input_is_explained(void) {
    const size_t shape[ARENITE_MAX_RANK + 1] = {2, 5};
    EXPECT(arenite_load(&model, &tripler_config) == ARENITE_OK);
    EXPECT(arenite_input(&model, 0, shape, 2, &tensor) == ARENITE_ERROR_INTERFACE);
    EXPECT(last_error_has("dimension 1 of input 0 is 5"));
    EXPECT(arenite_input(&model, 0, shape, ARENITE_MAX_RANK + 1, &tensor) == ARENITE_ERROR_INTERFACE);
    EXPECT(arenite_input(&model, 1, NULL, 0, &tensor) == ARENITE_ERROR_INTERFACE);
    EXPECT(arenite_input(&model, SIZE_MAX, NULL, 0, &tensor) == ARENITE_ERROR_INTERFACE);
    EXPECT(arenite_output(&model, 1, &tensor) == ARENITE_ERROR_INTERFACE);
    EXPECT(arenite_input(&model, 0, NULL, 0, NULL) == ARENITE_ERROR_ARGUMENT);
}

static void a_message_is_cut_to_its_buffer(void) {
    char small[8] = "xxxxxxx";
    EXPECT(arenite_load(&model, &tripler_config) == ARENITE_OK);
    EXPECT(arenite_output(&model, 1, &tensor) == ARENITE_ERROR_INTERFACE);
    size_t length = arenite_error_message(&model, message, sizeof message);
    EXPECT(length == strlen(message) && arenite_error_message(&model, NULL, 0) == length);
    EXPECT(arenite_error_message(&model, small, 4) == length && memcmp(small, "the\0xxx", 8) == 0);

    for (int status = ARENITE_ERROR_INTERNAL; status <= ARENITE_PAUSED; status++) {
        EXPECT(strcmp(arenite_status_message(status), arenite_status_message(99)) != 0);
    }
}

static void the_generated_sizes_are_exact(void) {
    arenite_sizes sizes;
    EXPECT(arenite_measure(&keywords_config, &sizes) == ARENITE_OK);
    EXPECT(sizes.arenas[0] == KEYWORDS_ARENA_0_BYTES && sizes.arenas[1] == 0);
    EXPECT(sizes.tables == KEYWORDS_TABLE_BYTES && sizes.scratch == KEYWORDS_SCRATCH_BYTES);

    arenite_config config = keywords_config;
    config.tables.bytes--;
    EXPECT(arenite_load(&model, &config) == ARENITE_ERROR_MEMORY && last_error_has("the tables"));
    EXPECT(arenite_execute(&model) == ARENITE_ERROR_NOT_LOADED && last_error_has("the tables"));
    config = keywords_config;
    config.arenas[0].bytes--;
    EXPECT(arenite_load(&model, &config) == ARENITE_ERROR_MEMORY && last_error_has("arena 0"));
}

static void bad_buffers_are_refused(void) {
    arenite_config config = reader_config;
    config.tables.data = config.arenas[0].data;
    EXPECT(arenite_load(&model, &config) == ARENITE_ERROR_ARGUMENT);
    config.tables.data = NULL;
    EXPECT(arenite_load(&model, &config) == ARENITE_ERROR_ARGUMENT);

    config = reader_config;
    config.arenas[0].data = (uint8_t *)config.arenas[0].data + 1;
    config.arenas[0].bytes--;
    EXPECT(arenite_load(&model, &config) == ARENITE_ERROR_ALIGNMENT);

    config = reader_config;
    config.method = "backward";
    EXPECT(arenite_load(&model, &config) == ARENITE_ERROR_METHOD);
}

static void quantized_inputs_and_outputs_have_their_scales(void) {
    EXPECT(arenite_load(&model, &keywords_config) == ARENITE_OK);
    EXPECT(arenite_input(&model, 0, NULL, 0, &tensor) == ARENITE_OK);
    EXPECT(tensor.dtype == ARENITE_INT8 && tensor.bytes == 490);
    EXPECT(tensor.scale == 0.026802601f && tensor.zero_point == -4);
    memset(tensor.data, 0, tensor.bytes);
    EXPECT(arenite_execute(&model) == ARENITE_OK);
    EXPECT(arenite_output(&model, 0, &tensor) == ARENITE_OK);
    EXPECT(tensor.scale == 0.012794744f && tensor.zero_point == 6 && tensor.bytes == 12);
}

static void state_lasts_until_a_reset(void) {
    EXPECT(arenite_load(&model, &reader_config) == ARENITE_OK);
    int64_t digit = read_stroke();
    EXPECT(digit > 0 && read_stroke() == 11 * digit);

    arenite_config config = reader_config;
    config.keep_state = true;
    EXPECT(arenite_load(&model, &config) == ARENITE_OK && read_stroke() == 111 * digit);
    EXPECT(arenite_reset(&model) == ARENITE_OK && read_stroke() == digit);
}

static void state_is_read_and_set_by_name(void) {
    const int64_t start = 70;
    EXPECT(arenite_load(&model, &reader_config) == ARENITE_OK);
    int64_t digit = read_stroke();
    EXPECT(arenite_state(&model, "number", &tensor) == ARENITE_OK && tensor.dtype == ARENITE_INT64);
    EXPECT(*(const int64_t *)tensor.data == digit);
    EXPECT(arenite_set_state(&model, "number", &start, sizeof start) == ARENITE_OK);
    EXPECT(read_stroke() == 700 + digit);
    EXPECT(arenite_set_state(&model, "number", &start, 4) == ARENITE_ERROR_INTERFACE);
    EXPECT(arenite_state(&model, "letter", &tensor) == ARENITE_ERROR_INTERFACE);
    EXPECT(arenite_state(&model, NULL, &tensor) == ARENITE_ERROR_ARGUMENT);
}

static void two_models_take_turns_in_one_arena(void) {
    static _Alignas(ARENITE_ALIGNMENT) uint8_t shared[KEYWORDS_ARENA_0_BYTES];
    static arenite_model other;
    arenite_config first = tripler_config_without_arenas, second = keywords_config_without_arenas;
    EXPECT(arenite_load(&model, &first) == ARENITE_ERROR_MEMORY);
    first.arenas[0] = second.arenas[0] = (arenite_buffer){shared, sizeof shared};
    EXPECT(arenite_load(&model, &first) == ARENITE_OK && arenite_load(&other, &second) == ARENITE_OK);
    for (int turn = 0; turn < 2; turn++) {
        EXPECT(arenite_input(&other, 0, NULL, 0, &tensor) == ARENITE_OK);
        memset(tensor.data, turn, tensor.bytes);
        EXPECT(arenite_execute(&other) == ARENITE_OK);
        write_halves();
        EXPECT(arenite_execute(&model) == ARENITE_OK);
        expect_tripled();
    }
}

static arenite_status check_update(const arenite_config *config, const void *bytes, size_t len) {
    return arenite_check_update(config, bytes, len, message, sizeof message);
}

static void an_update_is_checked_first(void) {
    memset(slot, 0xFF, sizeof slot);
    EXPECT(check_update(&reader_config, slot, sizeof slot) == ARENITE_ERROR_PROGRAM);
    EXPECT(check_update(&reader_config, slot, SIZE_MAX) == ARENITE_ERROR_ARGUMENT);

    memcpy(slot, reader_config.program, READER_PROGRAM_BYTES);
    EXPECT(check_update(&reader_config, slot, sizeof slot) == ARENITE_OK);
    EXPECT(check_update(&reader_config, slot, READER_PROGRAM_BYTES - 1) == ARENITE_ERROR_PROGRAM);
    slot[READER_PROGRAM_BYTES / 2] ^= 1;
    EXPECT(check_update(&reader_config, slot, sizeof slot) == ARENITE_ERROR_PROGRAM);
    EXPECT(strstr(message, "checksum") != NULL);

    arenite_config config = reader_config;
#ifndef __arm__
    config.program = slot;
    EXPECT(arenite_load(&model, &config) == ARENITE_ERROR_PROGRAM && last_error_has("checksum"));
#endif
    config.program = memcpy(slot + 1, reader_config.program, READER_PROGRAM_BYTES);
    EXPECT(check_update(&reader_config, slot + 1, READER_PROGRAM_BYTES) == ARENITE_ERROR_ALIGNMENT);
    EXPECT(arenite_load(&model, &config) == ARENITE_ERROR_ALIGNMENT);

    config = reader_config;
    config.operators = tripler_config.operators;
    EXPECT(check_update(&config, tripler_config.program, TRIPLER_PROGRAM_BYTES) ==
           ARENITE_ERROR_INTERFACE);
    EXPECT(check_update(&config, config.program, READER_PROGRAM_BYTES) == ARENITE_ERROR_OPERATOR);
    EXPECT(strstr(message, "aten::amax.out") && strstr(message, "aten::argmax.out"));
    EXPECT(arenite_load(&model, &config) == ARENITE_ERROR_OPERATOR);
    EXPECT(last_error_has("aten::amax.out") && last_error_has("aten::argmax.out"));
}

static void the_list_of_all_operators_runs_any_program(void) {
    arenite_config config = tripler_config;
    config.operators = arenite_all_operators;
    config.method = NULL;
    EXPECT(arenite_load(&model, &config) == ARENITE_OK);
    write_halves();
    EXPECT(arenite_execute(&model) == ARENITE_OK);
    expect_tripled();
}

static void threads_give_the_same_answer(void) {
    EXPECT(arenite_load(&model, &tripler_config) == ARENITE_OK);
#ifdef __arm__
    EXPECT(arenite_set_threads(&model, 2) == ARENITE_ERROR_THREADS && last_error_has("fewer"));
#else
    EXPECT(arenite_set_threads(&model, 2) == ARENITE_OK);
#endif
    write_halves();
    EXPECT(arenite_execute(&model) == ARENITE_OK);
    expect_tripled();
    EXPECT(arenite_set_threads(&model, 1) == ARENITE_OK);
}

int main(void) {
    nothing_runs_before_a_load();
    a_call_goes_from_inputs_to_outputs();
    a_wrong_input_is_explained();
    a_message_is_cut_to_its_buffer();
    the_generated_sizes_are_exact();
    bad_buffers_are_refused();
    quantized_inputs_and_outputs_have_their_scales();
    state_lasts_until_a_reset();
    state_is_read_and_set_by_name();
    two_models_take_turns_in_one_arena();
    an_update_is_checked_first();
    the_list_of_all_operators_runs_any_program();
    threads_give_the_same_answer();
    puts("the C API passed");
    return EXIT_SUCCESS;
}
