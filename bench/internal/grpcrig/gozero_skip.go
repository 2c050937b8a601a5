//go:build !no_k8s

package grpcrig

import (
	"testing"

	"google.golang.org/grpc"

	"github.com/virga/virga/internal/test/ledgerpb"
)

const needsTag = "go-zero's gRPC needs -tags no_k8s, without which it takes minutes to build the clients of Kubernetes"

// GoZeroServer skips the benchmark.
func GoZeroServer(b *testing.B, _ ledgerpb.LedgerServer) (addr string) {
	b.Helper()
	b.Skip(needsTag)
	return ""
}

// GoZeroClient skips the benchmark.
func GoZeroClient(b *testing.B, _ []string) grpc.ClientConnInterface {
	b.Helper()
	b.Skip(needsTag)
	return nil
}
