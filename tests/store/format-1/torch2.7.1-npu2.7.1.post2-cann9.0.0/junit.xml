<?xml version="1.0" encoding="utf-8"?>
<testsuites>
<testsuite name="torch2.7.1-npu2.7.1.post2-cann9.0.0" tests="11" failures="0" errors="1" skipped="1" time="0.053">
<properties><property name="opmatrix.cell" value="torch2.7.1-npu2.7.1.post2-cann9.0.0"/><property name="python" value="3.11"/><property name="torch" value="2.7.1"/><property name="torch_npu" value="2.7.1.post2"/><property name="cann" value="9.0.0"/><property name="device" value="cpu"/><property name="opmatrix.state" value="complete"/><property name="opmatrix.counts" value="pass=9 crash=1 skipped=1"/></properties>
<testcase classname="torch2.7.1-npu2.7.1.post2-cann9.0.0.fmod" name="fmod/eager/int64/minus-one+ordinary" time="0.001"/>
<testcase classname="torch2.7.1-npu2.7.1.post2-cann9.0.0.fmod" name="fmod/eager/int64/minus-one+minus-one" time="0.002"/>
<testcase classname="torch2.7.1-npu2.7.1.post2-cann9.0.0.fmod" name="fmod/eager/int64/minus-one+min" time="0.000"/>
<testcase classname="torch2.7.1-npu2.7.1.post2-cann9.0.0.fmod" name="fmod/eager/int64/minus-one+max" time="0.000"/>
<testcase classname="torch2.7.1-npu2.7.1.post2-cann9.0.0.fmod" name="fmod/eager/int64/min+ordinary" time="0.011"/>
<testcase classname="torch2.7.1-npu2.7.1.post2-cann9.0.0.fmod" name="fmod/eager/int64/min+minus-one" time="0.000"><properties><property name="opmatrix.status" value="crash"/></properties><error type="crash" message="the process was killed by SIGFPE (Floating point exception)">the process was killed by SIGFPE (Floating point exception)

Fatal Python error: Floating point exception

Current thread 0x00007f9fc55bfb80 (most recent call first):
  File "&lt;string&gt;", line 1 in &lt;lambda&gt;
  File "opmatrix_cell/ops/modes.py", line 48 in call
  File "opmatrix_cell/ops/check.py", line 67 in run_trial
  File "opmatrix_cell/ops/check.py", line 89 in check
  File "opmatrix_cell/ops/collect.py", line 136 in check</error></testcase>
<testcase classname="torch2.7.1-npu2.7.1.post2-cann9.0.0.fmod" name="fmod/eager/int64/min+min" time="0.001"/>
<testcase classname="torch2.7.1-npu2.7.1.post2-cann9.0.0.fmod" name="fmod/eager/int64/min+max" time="0.000"/>
<testcase classname="torch2.7.1-npu2.7.1.post2-cann9.0.0.vdot" name="vdot/eager/float32/large-shape" time="0.015"/>
<testcase classname="torch2.7.1-npu2.7.1.post2-cann9.0.0.mine" name="test_mine.py::test_old_only" time="0.012"/>
<testcase classname="torch2.7.1-npu2.7.1.post2-cann9.0.0.mine" name="test_mine.py::test_skipped" time="0.010"><skipped type="skipped" message="not here">not here</skipped></testcase>
</testsuite>
</testsuites>
