"""The loop IR: values, the statements that compute them, and a kernel's versions."""
