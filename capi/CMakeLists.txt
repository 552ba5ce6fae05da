# add_subdirectory() of this folder gives the library `arenite`, and the function `arenite_embed`.
cmake_minimum_required(VERSION 3.20)

find_program(ARENITE_COMMAND arenite DOC "The arenite command, from pip or `cargo install`")
add_library(arenite STATIC IMPORTED GLOBAL)

# A release's archive has the library built already.
set(library "${CMAKE_CURRENT_SOURCE_DIR}/lib/libarenite_c.a")
if(NOT EXISTS "${library}")
    include(cargo.cmake)
endif()
set_target_properties(arenite PROPERTIES IMPORTED_LOCATION "${library}")
target_include_directories(arenite INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}/include")
# The library has every kernel. This is what drops those that no program names.
target_link_options(arenite INTERFACE $<IF:$<PLATFORM_ID:Darwin>,LINKER:-dead_strip,LINKER:--gc-sections>)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    target_link_libraries(arenite INTERFACE m pthread dl)
endif()

# arenite_embed(TARGET NAME MODEL [FLAG...]) adds NAME.c and NAME.h, from `arenite embed`, to a target.
function(arenite_embed target name model)
    if(NOT ARENITE_COMMAND)
        message(FATAL_ERROR "Install the arenite command, or set ARENITE_COMMAND to its path")
    endif()
    cmake_path(ABSOLUTE_PATH model)
    set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}-models")
    file(MAKE_DIRECTORY "${folder}")
    add_custom_command(
        OUTPUT "${folder}/${name}.c" "${folder}/${name}.h"
        COMMAND "${ARENITE_COMMAND}" embed "${model}" -o "${folder}/${name}.c" ${ARGN}
        DEPENDS "${model}" "${ARENITE_COMMAND}"
        VERBATIM)
    target_sources(${target} PRIVATE "${folder}/${name}.c" "${folder}/${name}.h")
    # So that the linker can drop an arena that the firmware does not use.
    set_source_files_properties("${folder}/${name}.c" PROPERTIES COMPILE_OPTIONS
        $<$<C_COMPILER_ID:GNU,Clang>:-fdata-sections>)
    target_include_directories(${target} PRIVATE "${folder}")
    target_link_libraries(${target} PRIVATE arenite)
endfunction()
