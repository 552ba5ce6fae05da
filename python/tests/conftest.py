"""What every test needs."""

import signal

# A shell starts a background job with this signal ignored, and a test that waits for it would hang.
signal.signal(signal.SIGINT, signal.default_int_handler)
