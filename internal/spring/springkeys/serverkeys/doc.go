// Package serverkeys reads the keys of virga's own servers. It stands apart from
// springkeys so that a service links no server.
package serverkeys
