package main

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func write(t *testing.T, name, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o777), os.WriteFile(name, []byte(text), 0o666)); err != nil {
		t.Fatal(err)
	}
}

func TestImportsComeFirstAndOnce(t *testing.T) {
	t.Chdir(t.TempDir())
	const head = "syntax = \"proto3\";\nimport \"google/protobuf/timestamp.proto\";\n"
	write(t, "vendored/money.proto", head+"message Money {}")
	write(t, "shop/order.proto", head+"import \"money.proto\";\n// An Order is paid.\nmessage Order { Money price = 1; }")
	request, err := compile(t.Context(), []string{".", "vendored"}, []string{"./shop/order.proto"})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, file := range request.GetProtoFile() {
		got = append(got, file.GetName())
	}
	if want := []string{"google/protobuf/timestamp.proto", "money.proto", "shop/order.proto"}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
	if info := request.GetProtoFile()[2].GetSourceCodeInfo().String(); !strings.Contains(info, "An Order is paid.") {
		t.Error("the comment is lost")
	}
}

func TestMistakesNameTheirPlace(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "bad.proto", "syntax = \"proto3\";\nmessage Order { Money price = 1; }")
	for names, want := range map[string]string{
		"":              "at least one",
		"bad.proto":     "bad.proto:2:17",
		"missing.proto": "missing.proto",
		"../up.proto":   "below the current directory",
	} {
		if err := generate(t.Context(), []string{"."}, strings.Fields(names)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", names, err, want)
		}
	}
}
