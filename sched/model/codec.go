package model

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

const (
	// MaxFrame bounds one message or snapshot record.
	MaxFrame = 64 * MiB
	// keptFrame is the largest buffer that is used again, so that no idle connection pins its largest message.
	keptFrame = 128 << 10
	maxDepth  = 32
)

// Append adds the msgpack form of value to buffer. Only a type that msgpack
// cannot hold fails, which is a bug.
func Append(buffer []byte, value any) []byte {
	out := bytes.NewBuffer(buffer)
	encoder := msgpack.GetEncoder()
	defer msgpack.PutEncoder(encoder)
	encoder.Reset(out)
	encoder.SetOmitEmpty(true)
	encoder.UseCompactInts(true)
	if err := encoder.Encode(value); err != nil {
		panic(fmt.Sprintf("encoding %T: %v", value, err))
	}
	return out.Bytes()
}

// Encode returns the msgpack form of value.
func Encode(value any) []byte { return Append(make([]byte, 0, 512), value) }

// Decode reads data, which must be exactly one value.
func Decode(data []byte, into any) error {
	rest, err := DecodeFirst(data, into)
	if err == nil && len(rest) > 0 {
		return errors.New("msgpack: bytes follow the value")
	}
	return err
}

// DecodeFirst reads the first value in data and returns what follows it.
func DecodeFirst(data []byte, into any) (rest []byte, err error) {
	// The library allocates whatever a length field claims, so the claims are checked first.
	if rest, err = skipValue(data, 0); err != nil {
		return nil, err
	}
	return rest, msgpack.Unmarshal(data[:len(data)-len(rest)], into)
}

var errMalformed = errors.New("msgpack: value is cut short, nested too deeply or of an unused type")

func skipValue(data []byte, depth int) ([]byte, error) {
	if len(data) == 0 || depth > maxDepth {
		return nil, errMalformed
	}
	code, data := data[0], data[1:]
	var length, valuesEach uint64 // length counts bytes unless valuesEach is set
	lengthWidth := 0
	switch {
	case msgpcode.IsFixedNum(code), code == msgpcode.Nil, code == msgpcode.False, code == msgpcode.True:
	case msgpcode.IsFixedString(code):
		length = uint64(code & msgpcode.FixedStrMask)
	case msgpcode.IsFixedMap(code):
		length, valuesEach = uint64(code&msgpcode.FixedMapMask), 2
	case msgpcode.IsFixedArray(code):
		length, valuesEach = uint64(code&msgpcode.FixedArrayMask), 1
	case code >= msgpcode.Uint8 && code <= msgpcode.Int64:
		length = 1 << (code & 3)
	case code == msgpcode.Float, code == msgpcode.Double:
		length = 4 << (code - msgpcode.Float)
	case code >= msgpcode.Str8 && code <= msgpcode.Str32:
		lengthWidth = 1 << (code - msgpcode.Str8)
	case code >= msgpcode.Bin8 && code <= msgpcode.Bin32:
		lengthWidth = 1 << (code - msgpcode.Bin8)
	case code == msgpcode.Array16, code == msgpcode.Array32:
		lengthWidth, valuesEach = 2<<(code-msgpcode.Array16), 1
	case code == msgpcode.Map16, code == msgpcode.Map32:
		lengthWidth, valuesEach = 2<<(code-msgpcode.Map16), 2
	default:
		return nil, errMalformed
	}
	if len(data) < lengthWidth {
		return nil, errMalformed
	}
	for _, b := range data[:lengthWidth] {
		length = length<<8 | uint64(b)
	}
	if data = data[lengthWidth:]; length > uint64(len(data)) {
		return nil, errMalformed
	}
	if valuesEach == 0 {
		return data[length:], nil
	}
	for range length * valuesEach {
		var err error
		if data, err = skipValue(data, depth+1); err != nil {
			return nil, err
		}
	}
	return data, nil
}

var frameBuffers = sync.Pool{New: func() any { return new(make([]byte, 512)) }}

// WriteFrame writes value behind its length, in one call to w.
func WriteFrame(w io.Writer, value any) error {
	buffer := frameBuffers.Get().(*[]byte)
	defer frameBuffers.Put(buffer)
	frame := Append((*buffer)[:4], value)
	if cap(frame) <= keptFrame {
		*buffer = frame
	}
	if size := Bytes(len(frame) - 4); size > MaxFrame {
		return Errorf(TooLarge, "a message of %s is above the limit of %s", size, MaxFrame)
	}
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	_, err := w.Write(frame)
	return err
}

// FrameReader reads what WriteFrame wrote.
type FrameReader struct {
	// Limit starts as MaxFrame.
	Limit  Bytes
	source *bufio.Reader
	buffer []byte
}

// NewFrameReader takes over r.
func NewFrameReader(r io.Reader) *FrameReader {
	return &FrameReader{Limit: MaxFrame, source: bufio.NewReader(r)}
}

// Drained reports whether the next Read will have to wait for the source.
func (f *FrameReader) Drained() bool { return f.source.Buffered() == 0 }

// Read decodes the next frame. It returns io.EOF only between frames.
func (f *FrameReader) Read(into any) error {
	var header [4]byte
	if _, err := io.ReadFull(f.source, header[:]); err != nil {
		return err
	}
	size := Bytes(binary.BigEndian.Uint32(header[:]))
	if size > f.Limit {
		return Errorf(TooLarge, "a message of %s is above the limit of %s", size, f.Limit)
	}
	frame := slices.Grow(f.buffer[:0], int(size))[:size]
	if size <= keptFrame {
		f.buffer = frame
	}
	if _, err := io.ReadFull(f.source, frame); err != nil {
		return fmt.Errorf("message cut short: %v", err) //nolint:errorlint // must not pass for a clean io.EOF
	}
	return Decode(frame, into)
}
