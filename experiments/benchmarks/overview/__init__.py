"""Every public function and layer beside its best peer."""
