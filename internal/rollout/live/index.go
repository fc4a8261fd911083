package live

// index finds objects by a name that they carry.
type index map[string]map[Key]struct{}

func (x index) add(name string, key Key) {
	if x[name] == nil {
		x[name] = map[Key]struct{}{}
	}
	x[name][key] = struct{}{}
}

func (x index) remove(name string, key Key) {
	delete(x[name], key)
	if len(x[name]) == 0 {
		delete(x, name)
	}
}
