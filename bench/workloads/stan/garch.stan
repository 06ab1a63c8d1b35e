data {
  int y_0;
  vector[y_0] y;
}
transformed data {
  vector[y_0] squares = square(y);
}
parameters {
  real<lower=0> omega;
  real<lower=0, upper=1> alpha;
  real<lower=0, upper=1 - alpha> beta;
}
model {
  vector[y_0] spread;
  spread[1] = 1;
  for (t in 2 : y_0) spread[t] = omega + alpha * squares[t - 1] + beta * spread[t - 1];
  omega ~ std_normal();
  beta ~ uniform(0, 1 - alpha);
  y ~ normal(0, sqrt(spread));
}
