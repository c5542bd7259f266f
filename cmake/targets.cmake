# vqtc's targets, for find_package and add_subdirectory alike.
# The caller sets VQTC_LIBRARY and VQTC_INCLUDE_DIR.

if(NOT TARGET vqtc::vqtc)
    add_library(vqtc::vqtc SHARED IMPORTED GLOBAL)
    set_target_properties(vqtc::vqtc PROPERTIES
        IMPORTED_LOCATION "${VQTC_LIBRARY}"
        IMPORTED_SONAME libvqtc.so.0
        INTERFACE_INCLUDE_DIRECTORIES "${VQTC_INCLUDE_DIR}")
endif()

# A compiled module suits one compiler only, so each project compiles its own.
if(CMAKE_Fortran_COMPILER_LOADED AND NOT TARGET vqtc::fortran)
    set(vqtc_modules "${CMAKE_CURRENT_BINARY_DIR}/vqtc_modules")
    add_library(vqtc_fortran STATIC EXCLUDE_FROM_ALL "${VQTC_INCLUDE_DIR}/vqtc/fortran/vqtc.f90")
    set_target_properties(vqtc_fortran PROPERTIES
        Fortran_MODULE_DIRECTORY "${vqtc_modules}"
        POSITION_INDEPENDENT_CODE ON)
    target_include_directories(vqtc_fortran PUBLIC "${vqtc_modules}")
    target_link_libraries(vqtc_fortran PUBLIC vqtc::vqtc)
    add_library(vqtc::fortran ALIAS vqtc_fortran)
endif()
