package rpc

import (
	"cmp"

	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
)

// codec returns nil if the content subtype has none.
func (c *call) codec() encoding.CodecV2 {
	if c.forced != nil {
		return c.forced
	}
	name := cmp.Or(c.subtype, protocodec.Name)
	if codec := encoding.GetCodec(name); codec != nil {
		return bytesCodec{codec}
	}
	return encoding.GetCodecV2(name)
}

// A bytesCodec adapts a codec of grpc-go's older kind.
type bytesCodec struct{ encoding.Codec }

func (c bytesCodec) Marshal(v any) (mem.BufferSlice, error) {
	data, err := c.Codec.Marshal(v)
	return mem.BufferSlice{mem.SliceBuffer(data)}, err
}

func (c bytesCodec) Unmarshal(data mem.BufferSlice, v any) error {
	return c.Codec.Unmarshal(data.Materialize(), v)
}
