// fmt, with its formatting engine compiled once, in format.cpp. A file that instantiates it takes
// four times as long to compile.
#pragma once

#include <fmt/format.h>

// The engine is a template of this form only in version 9.
#if FMT_VERSION < 100000
extern template void fmt::detail::vformat_to<char>(buffer<char>&, string_view, format_args,
                                                   locale_ref);
#endif
