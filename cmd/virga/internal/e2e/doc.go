// Package e2e tests the virga binary and the shop as real processes.
package e2e
