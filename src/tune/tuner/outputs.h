// The files that are made from a journal.
#pragma once

#include "tune/tuner/journal.h"

namespace tw::tune {

// Writes the picks, the CSV and the report. `problems` are those that failed as a whole.
void write_outputs(const std::filesystem::path& folder, const Journal& journal,
                   const std::vector<std::string>& problems);

std::string timings_csv(const Journal& journal);
std::string report_html(const Journal& journal, const std::vector<std::string>& problems);

// "PROBLEM: KERNEL: wrong: DETAIL"
std::string failure_text(const Attempt& attempt);

// The mean, over the winners that can say, of the untuned pick's speed as a share of theirs.
double untuned_share(const std::vector<Winner>& winners);

// Says on stdout, if this names a simulated GPU, that its times mean nothing for a real one.
void label_simulated_times(std::string_view device);

}  // namespace tw::tune
