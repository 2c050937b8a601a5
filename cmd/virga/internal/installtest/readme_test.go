package installtest

import (
	"strings"
	"testing"
)

// The README's Go is either its one program, or a quotation from the API that
// the program imports. Its YAML configures that program.
func TestTheReadmesProgramCallsAndFallsBack(t *testing.T) {
	s := newShell(t)
	s.checkout().run("go install ./cmd/virga ./examples/shop-user-center")
	registry := s.startRegistry()
	for _, b := range blocks(s.checkout().read("README.md")) {
		switch {
		case b.language == "yaml":
			s.write("application.yml", strings.ReplaceAll(b.text, "localhost:8761", registry))
		case b.language != "go":
		case strings.HasPrefix(b.text, "package main\n"):
			s.write("main.go", b.text)
		case !strings.Contains(s.checkout().read("examples/shop-user-center/userapi/api.go"), b.text):
			t.Errorf("this is neither the program nor part of the example:\n%s", b.text)
		}
	}
	if !strings.Contains(s.read("application.yml"), registry) {
		t.Fatal("the README's configuration names no registry on localhost:8761")
	}
	s.run("go mod init example.com/storefront")
	s.run("virga use")
	s.run("go install .")

	provider := s.start("shop-user-center --server.port=0")
	address, port := s.freePort()
	s.start("storefront", port)
	s.await(`{"id":11,"name":"customer 11"}`, curl(address+"/get/11"))
	provider.stop()
	s.await(`{"id":0,"name":"guest"}`, curl(address+"/get/11"))
}
