data {
  int y_0;
  array[y_0] int g;
  vector[y_0] x;
  vector[y_0] y;
}
transformed data {
  array[y_0] int group;
  for (i in 1 : y_0) group[i] = g[i] + 1;
}
parameters {
  vector[2] centre;
  vector<lower=0>[2] spread;
  vector[max(group)] za;
  vector[max(group)] zb;
  real<lower=0> noise;
}
model {
  vector[max(group)] a = centre[1] + spread[1] * za;
  vector[max(group)] b = centre[2] + spread[2] * zb;
  centre ~ normal(0, 5);
  spread ~ exponential(1);
  za ~ std_normal();
  zb ~ std_normal();
  noise ~ normal(0, 2);
  y ~ normal(a[group] + b[group] .* x, noise);
}
