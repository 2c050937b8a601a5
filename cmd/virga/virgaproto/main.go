// Command virgaproto generates Go code from .proto files without protoc. It compiles
// them, and runs protoc-gen-go and protoc-gen-go-grpc, which must be tools in go.mod.
//
// Usage:
//
//	go tool virgaproto [-I DIR]... FILE.proto...
//
// Files and their imports are named from the current directory, and each result is
// written beside its source. -I adds a directory in which to look for imports. The
// files in google/protobuf are built in.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/pluginpb"
)

func main() {
	roots := []string{"."}
	flag.Func("I", "also look for imports in `DIR`", func(dir string) error {
		roots = append(roots, dir)
		return nil
	})
	flag.Parse()
	if err := generate(context.Background(), roots, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "virgaproto:", err)
		os.Exit(1)
	}
}

// generate writes nothing unless both plugins succeed.
func generate(ctx context.Context, roots, names []string) error {
	request, err := compile(ctx, roots, names)
	if err != nil {
		return err
	}
	var files []*pluginpb.CodeGeneratorResponse_File
	for _, plugin := range []string{"protoc-gen-go", "protoc-gen-go-grpc"} {
		response, err := runPlugin(ctx, plugin, request)
		if err != nil {
			return fmt.Errorf("%s: %w", plugin, err)
		}
		files = append(files, response.GetFile()...)
	}
	for _, file := range files {
		if err := os.WriteFile(filepath.FromSlash(file.GetName()), []byte(file.GetContent()), 0o666); err != nil {
			return err
		}
	}
	return nil
}

// compile returns what protoc would send to a plugin.
func compile(ctx context.Context, roots, names []string) (*pluginpb.CodeGeneratorRequest, error) {
	if len(names) == 0 {
		return nil, errors.New("name at least one .proto file")
	}
	request := &pluginpb.CodeGeneratorRequest{Parameter: new("paths=source_relative")}
	for _, name := range names {
		if !filepath.IsLocal(name) {
			return nil, fmt.Errorf("%s: name a file by its path below the current directory", name)
		}
		if _, err := os.Stat(name); err != nil {
			return nil, err
		}
		request.FileToGenerate = append(request.FileToGenerate, filepath.ToSlash(filepath.Clean(name)))
	}
	compiler := protocompile.Compiler{
		Resolver:       protocompile.WithStandardImports(&protocompile.SourceResolver{ImportPaths: roots}),
		SourceInfoMode: protocompile.SourceInfoStandard, // for the comments
	}
	files, err := compiler.Compile(ctx, request.GetFileToGenerate()...)
	if err != nil {
		return nil, err
	}

	// A plugin wants each file once, after those that it imports.
	added := map[string]bool{}
	var add func(protoreflect.FileDescriptor)
	add = func(file protoreflect.FileDescriptor) {
		if added[file.Path()] {
			return
		}
		added[file.Path()] = true
		for i := range file.Imports().Len() {
			add(file.Imports().Get(i).FileDescriptor)
		}
		request.ProtoFile = append(request.ProtoFile, protodesc.ToFileDescriptorProto(file))
	}
	for _, file := range files {
		add(file)
	}
	return request, nil
}

func runPlugin(ctx context.Context, tool string, request *pluginpb.CodeGeneratorRequest) (*pluginpb.CodeGeneratorResponse, error) {
	in, err := proto.Marshal(request)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, "go", "tool", tool)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(in), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, err
	}
	response := new(pluginpb.CodeGeneratorResponse)
	if err := proto.Unmarshal(out, response); err != nil {
		return nil, err
	}
	if response.Error != nil {
		return nil, errors.New(response.GetError())
	}
	return response, nil
}
