"""Process-wide state that all tests rely on."""

import signal

# A shell's background job starts with Ctrl-C ignored, and the tests that press it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
