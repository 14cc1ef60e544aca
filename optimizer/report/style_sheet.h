#pragma once

#include <string_view>

namespace onnxsat::optimizer {

constexpr std::string_view kStyleSheet = R"css(
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1c2430; --faint: #5d6877;
  --rule: #dfe3e9; --before: #97a1af; --before-fill: #f0f2f5; --after: #1f66d0;
  --after-fill: #e6effc; --order: #d9822b; --good: #1a7f45; --warn: #9a6200; --bad: #c22f2f }
@media (prefers-color-scheme: dark) {
  :root { --page: #14181e; --card: #1d232c; --ink: #e4e8ee; --faint: #9ba6b5; --rule: #333c49;
    --before: #75808f; --before-fill: #29303b; --after: #6aa5ff; --after-fill: #1f3350;
    --good: #5ccb8a; --warn: #e3b04f; --bad: #ff8080 } }
* { box-sizing: border-box }
body { margin: 0 auto; max-width: 1100px; padding: 24px; background: var(--page); color: var(--ink);
  font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 26px }
h2 { margin: 0 0 4px; font-size: 18px }
h3 { margin: 0; font-size: 15px }
p { margin: 4px 0 10px }
code, .region text { font-family: ui-monospace, monospace }
code { font-size: 13px }
section, .tile { background: var(--card); border: 1px solid var(--rule); border-radius: 8px }
section { margin-top: 14px; padding: 16px 20px }
article { margin-top: 14px; padding-top: 14px; border-top: 1px solid var(--rule) }
.tiles { display: flex; flex-wrap: wrap; gap: 12px }
.tile { flex: 1 1 180px; padding: 12px 16px }
.tile b { display: block; font-size: 24px }
.faint, th, figcaption { color: var(--faint); font-size: 13px }
.tag { padding: 1px 7px; border: 1px solid; border-radius: 9px; font-size: 11px; font-weight: 500;
  vertical-align: 2px; white-space: nowrap }
.modelled { color: var(--faint); border-style: dashed }
.measured, .proved, .passed { color: var(--good) }
.tested, .skipped, .unknown { color: var(--warn) }
pre { margin: 0; white-space: pre-wrap }
.failed, .refuted { color: var(--bad) }
.key::before { content: ""; display: inline-block; width: 10px; height: 10px; margin: 0 5px 0 8px;
  border-radius: 2px; background: var(--before) }
.key.after::before { background: var(--after) }
table { border-collapse: collapse; width: 100%; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: 4px 8px; border-bottom: 1px solid var(--rule); text-align: right }
th { font-weight: 500 }
th:first-child, td:first-child, .prose th, .prose td { text-align: left }
.sides { display: grid; grid-template-columns: 1fr 1fr; gap: 20px; margin: 8px 0 }
figure { margin: 0; min-width: 0; max-height: 1200px; overflow: auto; text-align: center }
ol { margin: 4px 0; padding-left: 32px; font-size: 13px }
summary { cursor: pointer; color: var(--after); font-size: 13px }
svg { width: 100% }
svg text { fill: var(--ink); font-size: 13px }
svg text.small { fill: var(--faint); font-size: 11.5px }
svg path, svg polyline { fill: none }
.chart rect.before { fill: var(--before) }
.chart rect.after, .chart text.after { fill: var(--after) }
.chart polyline, .chart .mark { stroke: var(--before); stroke-width: 2 }
.chart polyline.after, .chart .mark.after { stroke: var(--after) }
.chart .grid { stroke: var(--rule) }
.chart .order { fill: var(--order); fill-opacity: .55; stroke: var(--order) }
.chart .usual { fill: var(--ink) }
.region path { stroke: var(--faint) }
.region text { fill: var(--faint); font-size: 10px }
.region .node .op { fill: var(--ink); font-size: 12px; font-weight: 700 }
.region rect { fill: var(--before-fill); stroke: var(--before) }
.region.after .node rect { fill: var(--after-fill); stroke: var(--after) }
.region .tensor rect { fill: none; stroke-dasharray: 3 3 }
)css";

}  // namespace onnxsat::optimizer
