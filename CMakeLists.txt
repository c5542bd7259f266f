# Gives the target vqtc::vqtc to a project that calls add_subdirectory, and builds the wheel.
cmake_minimum_required(VERSION 3.20)
project(vqtc LANGUAGES C)

include(GNUInstallDirs)

set(library "${PROJECT_BINARY_DIR}/libvqtc.so.0")

# Always run: Go knows what is out of date.
add_custom_target(vqtc_build ALL
    COMMAND "${CMAKE_COMMAND}" -E env "CC=${CMAKE_C_COMPILER}"
            "${PROJECT_SOURCE_DIR}/scripts/build-library" "${library}"
    COMMAND "${CMAKE_COMMAND}" -E create_symlink libvqtc.so.0 libvqtc.so
    BYPRODUCTS "${library}"
    VERBATIM)

add_library(vqtc::vqtc SHARED IMPORTED GLOBAL)
add_dependencies(vqtc::vqtc vqtc_build)
set_target_properties(vqtc::vqtc PROPERTIES
    IMPORTED_LOCATION "${library}"
    IMPORTED_SONAME libvqtc.so.0
    INTERFACE_INCLUDE_DIRECTORIES "${PROJECT_SOURCE_DIR}/include")

if(SKBUILD)
    install(FILES "${library}" DESTINATION vqtc)
else()
    install(FILES "${library}" "${PROJECT_BINARY_DIR}/libvqtc.so" TYPE LIB)
    install(DIRECTORY include/ TYPE INCLUDE)
endif()
