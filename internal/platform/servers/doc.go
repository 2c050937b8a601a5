// Package servers wires virga's own servers to their configuration.
package servers
