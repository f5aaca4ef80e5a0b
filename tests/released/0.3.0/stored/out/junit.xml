<?xml version="1.0" encoding="utf-8"?>
<testsuites name="specgen run" tests="2" failures="0" errors="0" skipped="0" time="0.014">
  <testsuite name="specgen run" tests="2" failures="0" errors="0" skipped="0" time="0.014">
    <testcase name="cpu.a.dev.mr.cpu" classname="a" time="0.007">
      <system-out>1 metric within tolerance</system-out>
    </testcase>
    <testcase name="cpu.b.dev.mr.cpu" classname="b" time="0.007">
      <system-out>1 metric within tolerance</system-out>
    </testcase>
  </testsuite>
</testsuites>
