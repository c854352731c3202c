"""A `qt` module of real PySide6 widgets that follow PythonQt's rules. Importing this file installs it."""

import sys
import types

from PySide6 import QtCore, QtGui, QtWidgets

qt = sys.modules["qt"] = types.ModuleType("qt")
for source in (QtCore, QtGui, QtWidgets):
    vars(qt).update({name: getattr(source, name) for name in dir(source) if name.startswith("Q")})
_CLASSES = {value for value in vars(qt).values() if isinstance(value, type) and issubclass(value, QtCore.QObject)}
# PySide calls these two as virtual methods, and QTimer.singleShot is also a static one.
_STILL_METHODS = {"sizeHint", "minimumSizeHint", "singleShot"}


def _as_attribute(name):
    return property(lambda self: self.property(name), lambda self, value: self.setProperty(name, value))


def _set_attribute(self, name, value):
    """PythonQt adds no attribute to a plain Qt object, so a misspelt property is an error."""
    if hasattr(known := getattr(type(self), name, None), "fset"):
        known.fset(self, value)
        return
    is_child = isinstance(value, QtCore.QObject) and value.objectName == name
    if type(self) in _CLASSES and not is_child and not isinstance(value, QtCore.SignalInstance):
        raise AttributeError(f"PythonQt cannot add {name!r} to {type(self).__name__}")
    self.__dict__[name] = value


for cls in _CLASSES:
    # A Qt property is an attribute, and hides the getter of the same name.
    for index in range(cls.staticMetaObject.propertyCount()):
        if (name := cls.staticMetaObject.property(index).name()) not in _STILL_METHODS:
            setattr(cls, name, _as_attribute(name))
    cls.__setattr__ = _set_attribute

QtCore.QObject.name = property(lambda self: self.objectName)
QtCore.QObject.className = lambda self: self.metaObject().className()


class QFileDialog:
    """Answers with `chosen`, as a bare string like PythonQt's."""

    chosen = ""

    @classmethod
    def getOpenFileName(cls, parent, caption, folder, name_filter):
        return cls.chosen

    getSaveFileName = getOpenFileName

    @classmethod
    def getExistingDirectory(cls, parent, caption):
        return cls.chosen


qt.QFileDialog = QFileDialog
