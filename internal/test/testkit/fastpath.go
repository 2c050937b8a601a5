package testkit

import "os"

// FastPath reports whether tests should use virga's own HTTP/1.1 server and
// transport. With VIRGA_HTTP_FASTPATH=false in the environment, they use net/http's.
func FastPath() bool { return os.Getenv("VIRGA_HTTP_FASTPATH") != "false" }
