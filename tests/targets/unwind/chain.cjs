// outer calls middle calls inner, which computes and allocates. Run with --no-turbo-inlining.
function inner(n) {
  const parts = [];
  for (let i = 0; i < n; i++) parts.push({ text: "part " + i, root: Math.sqrt(i) });
  return JSON.stringify(parts).replace(/\d+/g, "").length;
}

function middle(n) {
  return inner(n) + 1;
}

function outer(n) {
  return middle(n) + 1;
}

for (let round = 0; ; round++) {
  outer(20);
  if (round === 2000) require("fs").writeSync(1, "ready\n");
}
