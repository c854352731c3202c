"""Slicer's real slice view, off screen, with a mouse: the red one, or that of a layout's `node`."""

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy


class SliceView:
    def __init__(self, application_logic, size=(900, 640), node=None):
        self.logic = slicer.vtkMRMLSliceLogic()
        self.logic.SetMRMLApplicationLogic(application_logic)
        self.logic.SetMRMLScene(slicer.mrmlScene)
        self.node = node or self.logic.AddSliceNode("Red")
        self.logic.SetSliceNode(self.node)
        self.node.SetOrientation("Axial")
        application_logic.GetSliceLogics().AddItem(self.logic)

        self._renderer, self._window = vtk.vtkRenderer(), vtk.vtkRenderWindow()
        self._renderer.GetActiveCamera().ParallelProjectionOn()
        self._window.SetOffScreenRendering(True)
        # As in the application, where a line that is under a pixel wide breaks up.
        self._window.SetMultiSamples(0)
        self._window.AddRenderer(self._renderer)
        self._interactor = vtk.vtkGenericRenderWindowInteractor()
        self._interactor.SetRenderWindow(self._window)
        self._interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
        self._interactor.Enable()
        self.resize(size)

        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        factory.SetMRMLApplicationLogic(application_logic)
        for name in ("vtkMRMLCrosshairDisplayableManager", "vtkMRMLMarkupsDisplayableManager"):
            if not factory.IsDisplayableManagerRegistered(name):
                factory.RegisterDisplayableManager(name)
        self._managers = slicer.vtkMRMLDisplayableManagerGroup()
        self._managers.Initialize(factory, self._renderer)
        self._managers.SetMRMLDisplayableNode(self.node)
        self._style = slicer.vtkMRMLSliceViewInteractorStyle()
        self._style.SetSliceLogic(self.logic)
        self._style.SetDisplayableManagers(self._managers)
        self._style.SetInteractor(self._interactor)

        self._mapper, self._picture = vtk.vtkImageMapper(), vtk.vtkActor2D()
        self._mapper.SetColorWindow(255)
        self._mapper.SetColorLevel(127.5)
        self._picture.SetMapper(self._mapper)
        self._picture.GetProperty().SetDisplayLocationToBackground()
        self._renderer.AddViewProp(self._picture)

    def resize(self, size):
        self.size = size
        self._window.SetSize(*size)
        self.logic.ResizeSliceNode(*size)

    def render(self):
        """The view as (rows, columns, 3) colours."""
        connection = self.logic.GetImageDataConnection()
        self._mapper.SetInputConnection(connection)
        self._picture.SetVisibility(connection is not None)
        self._window.Render()
        grab = vtk.vtkWindowToImageFilter()
        grab.SetInput(self._window)
        grab.ReadFrontBufferOff()
        grab.Update()
        return vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars()).reshape(*self.size[::-1], 3)[::-1].copy()

    def locate(self, point_world):
        """Screen x and y (up), and the distance from the slice in slices."""
        xy_to_ras = slicer.util.arrayFromVTKMatrix(self.node.GetXYToRAS())
        return np.linalg.solve(xy_to_ras, [*point_world, 1])[:3]

    def click(self, point_world):
        self._send(("MouseMoveEvent", "LeftButtonPressEvent", "LeftButtonReleaseEvent"), self.locate(point_world))

    def drag(self, point_world, by_xy, steps=3):
        """Press on a point, move the mouse by screen pixels while the application runs, and let go."""
        start = self.locate(point_world)[:2]
        self._send(("MouseMoveEvent", "LeftButtonPressEvent"), start)
        for share in np.linspace(0, 1, steps + 1)[1:]:
            self._send(("MouseMoveEvent",), start + share * np.array(by_xy))
        self._send(("LeftButtonReleaseEvent",), start + by_xy)

    def hover(self, xy):
        self._send(("MouseMoveEvent",), xy)

    def press_delete(self, point_world):
        """Press the Delete key with the mouse on a point."""
        self.hover(self.locate(point_world))
        self._interactor.SetKeyEventInformation(0, 0, chr(127), 1, "Delete")
        self._send(("KeyPressEvent", "KeyReleaseEvent"), self.locate(point_world))

    def _send(self, events, xy):
        for event in events:
            self._interactor.SetEventPosition(round(xy[0]), round(xy[1]))
            self._interactor.InvokeEvent(event)
            slicer.app.processEvents()
