cmake_minimum_required(VERSION 3.20)
project(digits C)
set(CMAKE_C_STANDARD 11)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)

set(ARENITE_FOLDER "${PROJECT_SOURCE_DIR}/../../capi" CACHE PATH "capi, or an unpacked archive")
add_subdirectory("${ARENITE_FOLDER}" arenite)

add_executable(digits main.c ${BOARD_SOURCES})
arenite_embed(digits reader ../../sample/digits.pt2 --ram 16K)

enable_testing()
add_test(NAME digits COMMAND digits)
add_subdirectory(../../capi/tests tests)
