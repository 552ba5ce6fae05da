# Builds the library with Cargo, and sets `library` to its path.
set(ARENITE_RUST_TARGET "" CACHE STRING "Such as thumbv7em-none-eabihf; empty for the host")
set(ARENITE_DTYPES "" CACHE STRING "Such as int8;float32, to leave out the rest on a bare-metal target")
set(ARENITE_CARGO_DIR "${CMAKE_CURRENT_BINARY_DIR}/cargo" CACHE PATH "Where Cargo builds")
find_program(ARENITE_CARGO cargo REQUIRED)

if(CMAKE_CROSSCOMPILING AND NOT ARENITE_RUST_TARGET)
    message(FATAL_ERROR "To cross-compile arenite, set ARENITE_RUST_TARGET, such as thumbv7em-none-eabihf.")
endif()
if(ARENITE_RUST_TARGET MATCHES "-none")
    set(profile firmware)
else()
    set(profile release)
endif()
set(options --profile ${profile} --target-dir "${ARENITE_CARGO_DIR}")
if(ARENITE_RUST_TARGET)
    list(APPEND options --target ${ARENITE_RUST_TARGET})
endif()
foreach(dtype IN LISTS ARENITE_DTYPES)
    list(APPEND options --features arenite-runtime/${dtype})
endforeach()
set(library "${ARENITE_CARGO_DIR}/${ARENITE_RUST_TARGET}/${profile}")
string(APPEND library "/${CMAKE_STATIC_LIBRARY_PREFIX}arenite_c${CMAKE_STATIC_LIBRARY_SUFFIX}")
cmake_path(NORMAL_PATH library)

add_custom_target(arenite_build
    COMMAND ${ARENITE_CARGO} build --locked --package arenite-c ${options}
    BYPRODUCTS "${library}"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    USES_TERMINAL VERBATIM)

add_dependencies(arenite arenite_build)
