// The HTML report: one file with no script, whose plots are inline SVG and plain bars.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tune/text.h"
#include "tune/tuner/outputs.h"

namespace tw::tune {
namespace {

constexpr std::string_view head = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Tilewright tuning report</title>
<style>
:root { color-scheme: light dark; --best: #1f77d0; --own: #e08a1e; --dim: #8884; --bad: #d33 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 70em; margin: 2em auto; padding: 0 1em }
.figures { display: flex; flex-wrap: wrap; gap: 1em 3em }
.figures b { display: block; font-size: 1.8em }
svg { width: 100%; max-width: 54em; font-size: 12px; fill: currentColor }
line { stroke: var(--dim) }
circle.best { fill: var(--best) } circle.own { fill: none; stroke: var(--own); stroke-width: 2 }
summary, .heading { display: grid; grid-template-columns: 1fr 6em 8em 6em; gap: 1em; padding: .4em 0 }
summary { cursor: pointer; border-top: 1px solid var(--dim) } summary:hover { background: #8881 }
summary span + span, .heading b + b, td + td { text-align: right; white-space: nowrap }
table { width: 100%; font-size: 13px; margin-bottom: 1em } td { padding: 0 .4em }
td.plot { width: 30% } .bar { height: .9em; background: #8888 }
.bar.best { background: var(--best) } .bar.own { background: var(--own) }
.bad { color: var(--bad) } li, p, summary, td { overflow-wrap: anywhere }
</style>
<h1>Tuning report</h1>
)";

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char letter : text) {
    const bool is_markup = std::string_view("<>&\"").find(letter) != std::string_view::npos;
    safe += is_markup ? fmt::format("&#{:d};", letter) : std::string(1, letter);
  }
  return safe;
}

std::string rate_text(const Winner& winner) {
  return quantity_text(winner.operations / winner.seconds, "FLOP/s");
}

// A logarithmic axis over whole decades, from one pixel to another.
struct Axis {
  double from;
  double to;
  int low = 99;
  int high = -99;

  void cover(double value) {
    low = std::min(low, static_cast<int>(std::floor(std::log10(value))));
    high = std::max(high, static_cast<int>(std::floor(std::log10(value))) + 1);
  }
  [[nodiscard]] double at(double value) const {
    return from + (to - from) * (std::log10(value) - low) / (high - low);
  }
};

std::string rate_plot(const std::vector<Winner>& winners) {
  Axis x = {90, 760};
  Axis y = {300, 12};
  for (const Winner& winner : winners) {
    x.cover(winner.operations);
    y.cover(winner.operations / winner.seconds);
    y.cover(winner.operations / std::max(winner.seconds, winner.untuned_seconds));
  }
  std::string svg = R"(<svg viewBox="0 0 800 330" role="img" aria-label="Speed against work">)";
  for (int decade = x.low; decade <= x.high; ++decade) {
    const double value = std::pow(10.0, decade);
    svg += fmt::format(R"(<line x1="{0:.0f}" x2="{0:.0f}" y1="{1}" y2="{2}"/>)"
                       R"(<text x="{0:.0f}" y="320" text-anchor="middle">{3}</text>)",
                       x.at(value), y.from, y.to, quantity_text(value, "FLOP"));
  }
  for (int decade = y.low; decade <= y.high; ++decade) {
    const double value = std::pow(10.0, decade);
    svg += fmt::format(R"(<line y1="{0:.0f}" y2="{0:.0f}" x1="{1}" x2="{2}"/>)"
                       R"(<text y="{0:.0f}" x="84" dy="4" text-anchor="end">{3}</text>)",
                       y.at(value), x.from, x.to, quantity_text(value, "FLOP/s"));
  }
  for (const Winner& winner : winners) {
    for (const auto& [style, seconds] :
         {std::pair("own", winner.untuned_seconds), std::pair("best", winner.seconds)}) {
      if (seconds > 0) {
        svg += fmt::format(
            R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="3.5"><title>{}</title></circle>)",
            style, x.at(winner.operations), y.at(winner.operations / seconds),
            escaped(winner.problem));
      }
    }
  }
  return svg + "</svg>\n";
}

// Fastest first, each with a bar for its speed.
std::string attempt_table(const Winner& winner, const std::map<std::string, Attempt>& attempts) {
  std::multimap<double, const Attempt*> ranking;
  for (const auto& [kernel, attempt] : attempts) {
    ranking.emplace(attempt.seconds > 0 ? attempt.seconds : HUGE_VAL, &attempt);
  }
  std::string table = "<table>";
  for (const auto& [seconds, attempt] : ranking) {
    const std::string& kernel = attempt->kernel;
    const char* style = kernel == winner.kernel ? "best" : (kernel == winner.untuned ? "own" : "");
    table += fmt::format(
        R"(<tr class="{}"><td>{}<td title="{}">{}<td class="plot"><div class="bar {}" style="width:{:.1f}%"></div>)",
        attempt->is_failure() ? "bad" : "", escaped(kernel), escaped(attempt->detail),
        attempt->seconds > 0 ? quantity_text(seconds, "s") : outcome_name(attempt->outcome), style,
        attempt->seconds > 0 ? 100 * ranking.begin()->first / seconds : 0);
  }
  return table + "</table>";
}

std::string problem_section(const Winner& winner, const Journal& journal) {
  const auto attempts = journal.attempts.find({winner.device, winner.problem});
  return fmt::format(
      "<details><summary><span>{}</span><span>{}</span><span>{}</span><span>{}</span></summary>"
      "<p>From {}.{}{}</p>{}</details>\n",
      escaped(winner.problem), quantity_text(winner.seconds, "s"), rate_text(winner),
      winner.untuned_seconds > 0 ? fmt::format("{:.2f}", winner.untuned_seconds / winner.seconds)
                                 : "",
      escaped(winner.origin),
      winner.files.empty() ? "" : " Source and assembly: kernels/" + escaped(winner.files) + ".*",
      winner.edit.empty()
          ? ""
          : " An edit of it is served, and takes " + quantity_text(winner.edit_seconds, "s") + ".",
      attempts != journal.attempts.end() ? attempt_table(winner, attempts->second) : "");
}

std::string device_section(const std::vector<Winner>& winners, const Journal& journal) {
  const auto is_faster = [](const Winner& winner) { return winner.kernel != winner.untuned; };
  std::string html = fmt::format(
      R"(<h2>{}</h2><div class="figures"><div><b>{}</b>problems tuned</div>)"
      "<div><b>{}</b>have a new kernel</div>"
      "<div><b>{:.1f}%</b>of the winners' speed untuned, on average</div></div>\n"
      "<h3>Speed against work</h3><p>Blue is the winner, and orange the untuned pick.</p>{}"
      "<h3>Winners</h3><p>Open a row for its candidates. A longer bar is faster.</p>"
      R"(<div class="heading"><b>Problem</b><b>Time</b><b>Speed</b><b>Speed-up</b></div>)",
      escaped(winners[0].device), winners.size(), std::ranges::count_if(winners, is_faster),
      100 * untuned_share(winners), rate_plot(winners));
  for (const Winner& winner : winners) {
    html += problem_section(winner, journal);
  }
  return html;
}

}  // namespace

std::string report_html(const Journal& journal, const std::vector<std::string>& problems) {
  std::string failures;
  for (const std::string& problem : problems) {
    failures += "<li>" + escaped(problem);
  }
  for (const auto& [place, attempts] : journal.attempts) {
    for (const auto& [kernel, attempt] : attempts) {
      failures += attempt.is_failure() ? "<li>" + escaped(failure_text(attempt)) : "";
    }
  }
  std::string html(head);
  html += failures.empty() ? "<p>Every candidate that ran passed its check.</p>\n"
                           : "<h2 class=\"bad\">Failures</h2><ul>" + failures + "</ul>\n";
  std::map<std::string, std::vector<Winner>> by_device;
  for (const auto& [place, winner] : journal.winners) {
    by_device[winner.device].push_back(winner);
  }
  for (auto& [device, winners] : by_device) {
    std::ranges::stable_sort(winners, {}, &Winner::operations);
    html += device_section(winners, journal);
  }
  return html + "</html>\n";
}

}  // namespace tw::tune
