Checks: >
  -*,
  bugprone-*,
  -bugprone-easily-swappable-parameters,
  -bugprone-implicit-widening-of-multiplication-result,
  -bugprone-narrowing-conversions,
  -bugprone-reserved-identifier,
  -bugprone-sizeof-expression,
  -bugprone-assignment-in-if-condition,
  -bugprone-multi-level-implicit-pointer-conversion,
  cert-flp30-c,
  misc-redundant-expression,
  misc-misplaced-const,
  performance-type-promotion-in-math-fn,
  readability-duplicate-include,
  readability-function-size,
  readability-inconsistent-declaration-parameter-name,
  readability-misleading-indentation,
  readability-redundant-control-flow,
  readability-redundant-declaration,
  readability-redundant-preprocessor
# The path-sensitive analyzer is left out: it does not know scope guards, and takes each for a leak.
WarningsAsErrors: '*'
HeaderFilterRegex: '^(\./)?(base|arch|elf|target|attach|unwind|symbols|runtime|sampler|diagnose|aggregate|output|cli|tests)/'
CheckOptions:
  - {key: readability-function-size.LineThreshold, value: 80}
