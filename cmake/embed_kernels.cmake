# Run as a script: writes OUTPUT, a C++ file that holds the text of every header under FOLDER.
file(GLOB_RECURSE names RELATIVE ${FOLDER} ${FOLDER}/*.h)
set(entries "")
foreach(name IN LISTS names)
  file(READ ${FOLDER}/${name} text)
  string(APPEND entries "    {\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"gpu/kernel_source.h\"

std::span<const tw::gpu::SourceFile> tw::gpu::embedded_headers() {
  static constexpr SourceFile files[] = {
${entries}  };
  return files;
}
")
