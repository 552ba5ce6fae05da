# Part of the example's project in firmware/c, so that it runs on the host and on the board.
add_executable(api api.c ${BOARD_SOURCES})
arenite_embed(api tripler ../../tests/fixtures/forms/fixed_integer/model.pt2 --spare-percent 1)
arenite_embed(api reader ../../sample/digits.pt2 --spare-percent 400)
arenite_embed(api keywords ../../firmware/models/ds_cnn_int8/model.pt2 --quantized-io)
add_test(NAME api COMMAND api)
