# A separate project that uses vqtc: an installed one or, given VQTC_SOURCE, a checkout.
cmake_minimum_required(VERSION 3.20)
project(consumer LANGUAGES ${LANGUAGES})

if(VQTC_SOURCE)
    add_subdirectory("${VQTC_SOURCE}" vqtc)
else()
    find_package(vqtc 0.2 REQUIRED)
endif()

add_executable(dot_c dot.c)
target_link_libraries(dot_c PRIVATE vqtc::vqtc)

if(CXX IN_LIST LANGUAGES)
    add_executable(dot_cpp dot.cpp)
    target_compile_features(dot_cpp PRIVATE cxx_std_17)
    target_link_libraries(dot_cpp PRIVATE vqtc::vqtc)
endif()

if(Fortran IN_LIST LANGUAGES)
    add_executable(dot_f90 dot.f90)
    target_link_libraries(dot_f90 PRIVATE vqtc::fortran)
endif()
