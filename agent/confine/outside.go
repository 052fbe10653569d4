package confine

// Outside calls fork so that its child is in no container's group.
func Outside(fork func()) {
	marking.Lock()
	defer marking.Unlock()
	fork()
}
