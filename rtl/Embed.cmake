# cmake -DOUTPUT=FILE -DFILES=LIST -P Embed.cmake writes the C++ that defines `embedded_files`.

set(entries "")
foreach(path ${FILES})
  file(READ ${CMAKE_CURRENT_LIST_DIR}/${path} text)
  string(APPEND entries "{\"${path}\", R\"embedded(${text})embedded\"},\n")
endforeach()

file(WRITE ${OUTPUT} "// Generated from rtl/sv and rtl/shim.
#include \"builder/embedded.hpp\"

std::span<const tilery::rtl::EmbeddedFile> tilery::rtl::embedded_files() {
static constexpr EmbeddedFile kFiles[] = {
${entries}};
return kFiles;
}
")
