"""Writing TFLite flatbuffers directly, and checking that a file keeps to a target."""
