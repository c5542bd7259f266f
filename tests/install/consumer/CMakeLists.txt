# A project that uses vqtc from a checkout.
cmake_minimum_required(VERSION 3.20)
project(consumer LANGUAGES CXX)

add_subdirectory(../../.. vqtc)

add_executable(overlap ../../../examples/overlap.cpp)
target_compile_features(overlap PRIVATE cxx_std_17)
target_link_libraries(overlap PRIVATE vqtc::vqtc)
