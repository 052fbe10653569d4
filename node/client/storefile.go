package client

import (
	"context"
	"io"
	"os"

	"github.com/covey-sched/covey/sched/model"
)

// StoreFile is Store for the whole of a regular file, such as an image's archive. It tells Transferred of its progress.
func (c *Client) StoreFile(ctx context.Context, file *os.File) (model.Object, error) {
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	return c.Store(ctx, func(to io.Writer) error {
		_, err := io.Copy(io.MultiWriter(to, &meter{client: c, total: model.Bytes(info.Size())}), io.NewSectionReader(file, 0, info.Size()))
		return err
	})
}
