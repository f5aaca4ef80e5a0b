{
  echo "step,lm loss"
  for step in $(seq 10); do echo "$step,$((20 - step)).5"; done
} >"$OUTPUT_PATH/metrics.csv"
