package wire

import "encoding/xml"

// An xmlWalker reads the elements around the instances of an XML document.
type xmlWalker struct {
	*xml.Decoder
	meter *meter
}

func (w xmlWalker) applications(apps *Applications, _ *xml.StartElement) error {
	return w.children(func(child *xml.StartElement) error {
		switch child.Name.Local {
		case "apps__hashcode":
			return w.DecodeElement(&apps.Hash, child)
		case "application":
			apps.Apps = append(apps.Apps, Application{})
			return w.application(&apps.Apps[len(apps.Apps)-1])
		}
		return w.Skip()
	})
}

func (w xmlWalker) application(app *Application) error {
	if err := w.meter.count(w.InputOffset(), 0); err != nil {
		return err
	}
	return w.children(func(child *xml.StartElement) error {
		switch child.Name.Local {
		case "name":
			return w.DecodeElement(&app.Name, child)
		case "instance":
			app.Instances = append(app.Instances, Instance{})
			return w.instance(&app.Instances[len(app.Instances)-1], child)
		}
		return w.Skip()
	})
}

func (w xmlWalker) instance(in *Instance, start *xml.StartElement) error {
	if err := w.DecodeElement(in, start); err != nil {
		return err
	}
	return w.meter.countInstance(w.InputOffset(), in)
}

// children has read consume each child of the element that is open.
func (w xmlWalker) children(read func(*xml.StartElement) error) error {
	for {
		token, err := w.Token()
		switch token := token.(type) {
		case xml.StartElement:
			err = read(&token)
		case xml.EndElement:
			return nil
		}
		if err != nil {
			return err
		}
	}
}
