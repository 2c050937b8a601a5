// Package clustertest applies virga's Kubernetes manifests to a real API server, and runs
// the programs with the environment and the permissions that the manifests give them.
package clustertest
