<?xml version="1.0" encoding="utf-8"?>
<testsuites>
<testsuite name="torch2.10.0-npu2.10.0.post4-cann9.1.0" tests="11" failures="1" errors="0" skipped="1" time="0.168">
<properties><property name="opmatrix.cell" value="torch2.10.0-npu2.10.0.post4-cann9.1.0"/><property name="python" value="3.11"/><property name="torch" value="2.10.0"/><property name="torch_npu" value="2.10.0.post4"/><property name="cann" value="9.1.0"/><property name="device" value="cpu"/><property name="opmatrix.state" value="complete"/><property name="opmatrix.counts" value="pass=9 fail=1 skipped=1"/></properties>
<testcase classname="torch2.10.0-npu2.10.0.post4-cann9.1.0.fmod" name="fmod/eager/int64/minus-one+ordinary" time="0.001"/>
<testcase classname="torch2.10.0-npu2.10.0.post4-cann9.1.0.fmod" name="fmod/eager/int64/minus-one+minus-one" time="0.000"/>
<testcase classname="torch2.10.0-npu2.10.0.post4-cann9.1.0.fmod" name="fmod/eager/int64/minus-one+min" time="0.000"/>
<testcase classname="torch2.10.0-npu2.10.0.post4-cann9.1.0.fmod" name="fmod/eager/int64/minus-one+max" time="0.000"/>
<testcase classname="torch2.10.0-npu2.10.0.post4-cann9.1.0.fmod" name="fmod/eager/int64/min+ordinary" time="0.000"/>
<testcase classname="torch2.10.0-npu2.10.0.post4-cann9.1.0.fmod" name="fmod/eager/int64/min+minus-one" time="0.000"/>
<testcase classname="torch2.10.0-npu2.10.0.post4-cann9.1.0.fmod" name="fmod/eager/int64/min+min" time="0.000"/>
<testcase classname="torch2.10.0-npu2.10.0.post4-cann9.1.0.fmod" name="fmod/eager/int64/min+max" time="0.000"/>
<testcase classname="torch2.10.0-npu2.10.0.post4-cann9.1.0.vdot" name="vdot/eager/float32/large-shape" time="0.050"/>
<testcase classname="torch2.10.0-npu2.10.0.post4-cann9.1.0.mine" name="test_mine.py::test_old_only" time="0.096"><failure type="fail" message="AssertionError: assert False">AssertionError: assert False

test_mine.py:2: in test_old_only
    def test_old_only(): assert torch.__version__.startswith("2.7")
                         ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
E   AssertionError: assert False
E    +  where False = &lt;built-in method startswith of TorchVersion object at 0x7fb6ab490880&gt;('2.7')
E    +    where &lt;built-in method startswith of TorchVersion object at 0x7fb6ab490880&gt; = '2.10.0+cu128'.startswith
E    +      where '2.10.0+cu128' = torch.__version__</failure></testcase>
<testcase classname="torch2.10.0-npu2.10.0.post4-cann9.1.0.mine" name="test_mine.py::test_skipped" time="0.018"><skipped type="skipped" message="not here">not here</skipped></testcase>
</testsuite>
</testsuites>
