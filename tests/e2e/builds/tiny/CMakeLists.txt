# A build that takes a second: a program and its own library, which hand over to the real llama-server.
cmake_minimum_required(VERSION 3.14)
project(tiny C)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
add_library(llama-tiny SHARED mark.c)
set_target_properties(llama-tiny PROPERTIES SOVERSION 0)
add_executable(llama-server main.c)
target_compile_definitions(llama-server PRIVATE SERVER="${SERVER}")
target_link_libraries(llama-server llama-tiny)
add_custom_command(TARGET llama-server PRE_LINK COMMAND sh -c "while [ -e /var/tmp/slow-build ]; do sleep 0.1; done" VERBATIM)
# Build tools may read their input, and Python refuses to start on one that cannot be read.
execute_process(COMMAND cat COMMAND_ERROR_IS_FATAL ANY)
