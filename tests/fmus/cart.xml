<?xml version="1.0" encoding="UTF-8"?>
<fmiModelDescription fmiVersion="3.0" modelName="cart" instantiationToken="cart">
  <CoSimulation modelIdentifier="cart" canGetAndSetFMUState="true" canSerializeFMUState="true"/>
  <ModelVariables>
    <Float64 name="time" valueReference="0" causality="independent" variability="continuous"/>
    <Float64 name="cart.x" valueReference="1" causality="output" initial="exact" start="1 0">
      <Dimension start="2"/>
    </Float64>
    <Float64 name="motor.force" valueReference="2" causality="input" start="0" min="-0.5" max="0.25">
      <Alias name="push"/>
    </Float64>
    <Float64 name="damping" valueReference="3" causality="parameter" variability="fixed" start="0.5"/>
    <Int32 name="seed" valueReference="4" causality="parameter" variability="fixed" start="0"/>
    <Float64 name="breaks_at" valueReference="5" causality="parameter" variability="fixed" start="1e9"/>
    <Float64 name="ends_at" valueReference="6" causality="parameter" variability="fixed" start="1e9"/>
    <Float32 name="speed" valueReference="7" causality="output"/>
  </ModelVariables>
  <ModelStructure>
    <Output valueReference="1"/>
    <Output valueReference="7"/>
  </ModelStructure>
</fmiModelDescription>
