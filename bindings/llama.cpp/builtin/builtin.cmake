# Adds tokendraw to llama.cpp's llama-common. The patch includes this file from common/CMakeLists.txt.
set(TOKENDRAW_SLEEF OFF CACHE STRING "Off by default, so that llama.cpp gains no dependency")
if(NOT GGML_OPENMP)
  set(TOKENDRAW_OPENMP OFF CACHE STRING "Off by default, as ggml's is")
endif()

# A function, so that llama.cpp keeps its own values of these variables.
function(tokendraw_build_in adapter)
  set(BUILD_SHARED_LIBS OFF)
  set(TOKENDRAW_INSTALL OFF)
  add_subdirectory(${adapter}/../.. ${CMAKE_BINARY_DIR}/tokendraw)
  if(NOT MSVC) # llama.cpp turns this warning on, and the kernel means its doubles
    target_compile_options(tokendraw PRIVATE -Wno-double-promotion)
  endif()

  add_library(tokendraw-llama STATIC
    ${adapter}/tokendraw_llama.c ${adapter}/tokendraw_llama_request.c ${adapter}/fused/fused.c)
  set_target_properties(tokendraw-llama PROPERTIES C_STANDARD 11 POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF)
  target_compile_options(tokendraw-llama PRIVATE $<$<C_COMPILER_ID:MSVC>:/experimental:c11atomics>)
  target_include_directories(tokendraw-llama PUBLIC ${adapter})
  target_link_libraries(tokendraw-llama PUBLIC tokendraw::tokendraw llama)

  target_sources(llama-common PRIVATE ${adapter}/builtin/tokendraw_common.cc)
  target_include_directories(llama-common PUBLIC ${adapter}/builtin)
  target_compile_definitions(llama-common PUBLIC LLAMA_USE_TOKENDRAW)
  target_link_libraries(llama-common PRIVATE tokendraw-llama)
endfunction()

get_filename_component(tokendraw_adapter ${CMAKE_CURRENT_LIST_DIR} DIRECTORY)
tokendraw_build_in(${tokendraw_adapter})
