# Builds and installs the library, on its own, under add_subdirectory, or into the Python wheel.
cmake_minimum_required(VERSION 3.20...4.0)

file(STRINGS include/vqtc.h version REGEX "define VQTC_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(vqtc VERSION ${version} LANGUAGES C
    DESCRIPTION "Distributed tensor contraction on the host's MPI communicator")

if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
    message(FATAL_ERROR "vqtc needs Linux with glibc, but this build is for ${CMAKE_SYSTEM_NAME}.")
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(VQTC_LIBRARY "${PROJECT_BINARY_DIR}/libvqtc.so.0")
set(VQTC_INCLUDE_DIR "${PROJECT_SOURCE_DIR}/include")

# Always run: Go knows what is out of date. It ignores folders that start with a dot.
add_custom_target(vqtc_build ALL
    COMMAND "${CMAKE_COMMAND}" -E env "CC=${CMAKE_C_COMPILER}${CMAKE_C_COMPILER_ARG1}"
            "${PROJECT_SOURCE_DIR}/scripts/with-go" "${PROJECT_BINARY_DIR}/.go"
            "${PROJECT_SOURCE_DIR}/scripts/build-library" "${VQTC_LIBRARY}"
    COMMAND "${CMAKE_COMMAND}" -E create_symlink libvqtc.so.0 libvqtc.so
    BYPRODUCTS "${VQTC_LIBRARY}"
    VERBATIM)

include(cmake/targets.cmake)
add_dependencies(vqtc::vqtc vqtc_build)

# ---- Installation. Every path in it is relative, so the installed tree can be moved. ----

if(SKBUILD)
    set(config_dir cmake)
    # A wheel cannot hold a symbolic link. The linker follows this script instead.
    set(link_name "${PROJECT_BINARY_DIR}/script/libvqtc.so")
    file(WRITE "${link_name}" "INPUT(libvqtc.so.0)\n")
else()
    set(config_dir "${CMAKE_INSTALL_LIBDIR}/cmake/vqtc")
    set(link_name "${PROJECT_BINARY_DIR}/libvqtc.so")
endif()

configure_package_config_file(cmake/vqtcConfig.cmake.in vqtcConfig.cmake
    INSTALL_DESTINATION "${config_dir}"
    PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(vqtcConfigVersion.cmake COMPATIBILITY SameMajorVersion)

file(RELATIVE_PATH include_from_lib "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/vqtc.pc.in vqtc.pc @ONLY)

install(PROGRAMS "${VQTC_LIBRARY}" TYPE LIB)
install(FILES "${link_name}" TYPE LIB)
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES
    "${PROJECT_BINARY_DIR}/vqtcConfig.cmake"
    "${PROJECT_BINARY_DIR}/vqtcConfigVersion.cmake"
    cmake/targets.cmake
    DESTINATION "${config_dir}")
install(FILES "${PROJECT_BINARY_DIR}/vqtc.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
