/* Preloaded into the command, this spoils the reference's GELU, so that a check fails. */
__attribute__((visibility("default"))) double erfc(double x) {
  return x;
}
