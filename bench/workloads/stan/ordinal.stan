data {
  int x_0;
  int x_1;
  matrix[x_0, x_1] x;
  array[x_0] int y;
}
transformed data {
  array[x_0] int grade;
  for (i in 1 : x_0) grade[i] = y[i] + 1;
}
parameters {
  ordered[4] cuts;
  vector[x_1] b;
}
model {
  cuts ~ normal(0, 3);
  b ~ std_normal();
  grade ~ ordered_logistic_glm(x, b, cuts);
}
